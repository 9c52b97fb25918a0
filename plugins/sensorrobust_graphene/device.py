"""One graphene chip: its parameters, and the coverage of its sites under the pulsed heater."""

from dataclasses import dataclass, replace

import numpy as np

from pytest_sensorrobust.plugin_api import Floats

from .kinetics import compute_start_states, shift_splitting_factor, solve_langmuir_step

CHANNELS = ("R0", "R1", "R2")
HOT_KELVIN = 135 + 273.15
COOL_KELVIN = 65 + 273.15
PHASE_SECONDS = 10.0
SAMPLE_SECONDS = 2 * PHASE_SECONDS
BOLTZMANN_EV_PER_KELVIN = 8.617333262e-5


@dataclass(frozen=True, kw_only=True, eq=False)
class Device:
    """Arrays have one row per channel. In 2-D arrays, the columns are the weak and the strong sites."""

    adsorption: Floats
    """The rate constant, per ppb and second."""
    binding_ev: Floats
    attempt_frequency_hz: float
    strong_fraction: Floats
    """The paper's splitting factor."""
    gain: Floats
    """The relative decrease in resistance at full coverage."""
    site_count: float
    readout_noise: float
    """The standard deviation of one sample of ΔR/R0."""

    def apply_variation(self, rng: np.random.Generator) -> Device:
        """Return another chip from the same production line. The variation is assumed: the paper gives none."""

        def perturb_values(values: Floats, relative_std: float) -> Floats:
            return values * rng.lognormal(0, relative_std, values.shape)

        return replace(
            self,
            adsorption=perturb_values(self.adsorption, 0.02),
            strong_fraction=perturb_values(self.strong_fraction, 0.05),
            gain=perturb_values(self.gain, 0.02),
        )

    def simulate_coverage(self, ppb: Floats, heater_offset: Floats, white_noise: Floats) -> Floats:
        """Expose a clean surface to one concentration per heater cycle. Return an array of (channels, 4, cycles).

        The four terms are the expected coverage of weak and of strong sites over the cool phase, then the fluctuation
        of each class, scaled to one site. None depends on `site_count`, so ageing changes only their weights.
        `white_noise` has standard normal samples by (channel, site class, cycle).
        """
        hot_off_rates = self._compute_desorption_rate(HOT_KELVIN + heater_offset)
        cool_off_rates = self._compute_desorption_rate(COOL_KELVIN + heater_offset)
        terms = np.empty((len(CHANNELS), 4, len(ppb)))
        # One channel at a time, because larger temporary arrays cost more in page faults than they save in calls.
        for index, adsorption in enumerate(self.adsorption):
            terms[index, :2], terms[index, 2:] = _simulate_channel(
                adsorption[:, None] * ppb, hot_off_rates[index], cool_off_rates[index], white_noise[index]
            )
        return terms

    def compute_term_weights(self, channel_index: int, splitting_shift: float) -> Floats:
        """Return the weight in ΔR/R0 of each of the four terms of `simulate_coverage`, with every site responsive."""
        strong_fraction = self.strong_fraction[channel_index]
        site_fractions = shift_splitting_factor(np.array([1 - strong_fraction, strong_fraction]), splitting_shift)
        noise_scales = np.sqrt(np.maximum(site_fractions, 0) / self.site_count)
        weights: Floats = -self.gain[channel_index] * np.concatenate([site_fractions, noise_scales])
        return weights

    def _compute_desorption_rate(self, kelvin: Floats) -> Floats:
        thermal_ev = BOLTZMANN_EV_PER_KELVIN * kelvin[:, None]
        rates: Floats = self.attempt_frequency_hz * np.exp(-self.binding_ev / thermal_ev)
        return rates[..., None]


def _simulate_channel(
    on_rate: Floats, hot_off_rate: Floats, cool_off_rate: Floats, white_noise: Floats
) -> tuple[Floats, Floats]:
    """Return the expected coverage and its fluctuation, each by (site class, cycle)."""
    hot_map, _ = solve_langmuir_step(on_rate, hot_off_rate, PHASE_SECONDS)
    cool_map, cool_mean_map = solve_langmuir_step(on_rate, cool_off_rate, PHASE_SECONDS)
    cycle_map = hot_map.append_map(cool_map)
    start = compute_start_states(cycle_map)
    end = cycle_map(start)

    # A fluctuation decays at the rate of the coverage. Each cycle's innovation keeps its variance binomial.
    innovation_variance = np.maximum(end * (1 - end) - cycle_map.scale**2 * start * (1 - start), 0)
    noise_map = replace(cycle_map, offset=np.sqrt(innovation_variance) * white_noise)
    return cool_mean_map(hot_map(start)), noise_map(compute_start_states(noise_map))


# Calibrated towards the paper's findings. After any change, rerun the studies and retrain examples/ozone/lstm.pt.
NOMINAL_DEVICE = Device(
    adsorption=np.array([[3.6e-6, 1.05e-6], [1.7e-6, 1.35e-6], [2.4e-6, 0.8e-6]]),
    binding_ev=np.array([[0.198, 0.59], [0.221, 0.59], [0.210, 0.59]]),
    attempt_frequency_hz=20.0,
    strong_fraction=np.full(3, 0.03),
    gain=np.array([0.5, 0.4, 0.6]),
    site_count=100_000,
    readout_noise=9e-5,
)
