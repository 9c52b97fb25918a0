"""Classify the quantities that `[sensor]` names, and detect misspelt ones."""

from collections import Counter

from pytest_sensorrobust.plugin_api import Profile, SensorRobustError

from .options import Options


class Quantities:
    """The gases and covariates that a profile may set."""

    def __init__(self, options: Options) -> None:
        self._options = options
        channels = options.channels
        self._sensed_names = list(dict.fromkeys(name for channel in channels for name in channel.sensitivity))
        self.names = tuple(dict.fromkeys([*options.targets, *self._sensed_names, *options.covariates]))
        referenced_names = {name for channel in channels for name in channel.reference}
        # Includes those that disturb the sensor although the model does not receive them.
        self.covariates = frozenset(options.covariates) | (referenced_names - set(options.targets))
        self._validate_roles()
        self._validate_targets()
        self._validate_spelling()
        self._validate_lags()

    def get_defaults(self, profile: Profile) -> dict[str, float]:
        """Return each quantity's `reference`, which must be unambiguous if `profile` omits the quantity."""
        defaults = {}
        for name in self.names:
            references = {
                channel.name: channel.get_reference(name)
                for channel in self._options.channels
                if name in channel.sensitivity
            }
            if name not in profile.phases and len(set(references.values())) > 1:
                raise SensorRobustError(
                    f"The profile omits {name}, and the channels differ in its `reference` (default 0): {references}. "
                    f"Add {name} to the profile, or give the channels the same reference."
                )
            defaults[name] = next(iter(references.values()), 0.0)
        return defaults

    def _validate_roles(self) -> None:
        options = self._options
        for name, count in Counter([*options.targets, *options.covariates]).items():
            if count > 1:
                raise SensorRobustError(
                    f"{name!r} must appear only once in `target` and `covariates` of [sensor], got "
                    f"target = {list(options.targets)} and covariates = {list(options.covariates)}."
                )
        for channel in options.channels:
            if channel.name in options.covariates:
                raise SensorRobustError(
                    f"{channel.name!r} names both a channel and a covariate, which are separate model inputs. "
                    "Rename the channel, or remove the name from `covariates`."
                )

    def _validate_targets(self) -> None:
        channels = self._options.channels
        for name in self._options.targets:
            if not any(channel.sensitivity.get(name) for channel in channels):
                raise SensorRobustError(
                    f"No channel responds to the target {name!r}; `sensitivity` names {self._sensed_names}. "
                    "Correct the name, or give a channel a non-zero sensitivity to it."
                )
            for channel in channels:
                if channel.get_reference(name) < 0:
                    raise SensorRobustError(
                        f"`reference.{name}` in [sensor.channel.{channel.name}] must be at least 0, since a target "
                        f"is a concentration, got {channel.get_reference(name):g}."
                    )

    def _validate_lags(self) -> None:
        for channel in self._options.channels:
            if channel.t90 and self.covariates.issuperset(channel.sensitivity):
                raise SensorRobustError(
                    f"`t90` in [sensor.channel.{channel.name}] lags only gases, but `sensitivity` names none, got "
                    f"{list(channel.sensitivity)}. A quantity with a `reference` is a covariate unless it is a "
                    "`target`. Remove `t90`, or the gas's `reference`."
                )

    def _validate_spelling(self) -> None:
        """A misspelt sensitivity has no effect, so a check would pass without the disturbance that it describes."""
        options = self._options
        unsensed_covariates = [name for name in options.covariates if name not in self._sensed_names]
        for name in unsensed_covariates:
            if name not in options.profile.phases:
                raise SensorRobustError(
                    f"The covariate {name!r} is in no `sensitivity` and not in `profile` of [sensor]. Correct the "
                    "name, or add it to the profile."
                )
        # An interfering gas may be meant for the profiles of checks only, so being unused is no error by itself.
        used_names = {*options.targets, *options.covariates, *options.profile.phases}
        for name in self.names:
            if name in used_names:
                continue
            similar_names = [other for other in self.names if other != name and _is_confusable(name, other)]
            if candidates := similar_names or unsensed_covariates:
                raise SensorRobustError(
                    f"`sensitivity` names {name!r}, which is not in `target`, `covariates` or `profile` of [sensor]. "
                    f"Did you mean {' or '.join(map(repr, candidates))}? If not, add {name} to the profile."
                )


def _is_confusable(name: str, other_name: str) -> bool:
    """Return whether the names differ only in case, or in a zero for the letter O."""
    return name.casefold().replace("0", "o") == other_name.casefold().replace("0", "o")
