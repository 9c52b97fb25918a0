/* The firmware's conversion from two readings to CO, exported as the `predict` function that the gate calls. */
#include <stdint.h>
#include "forest.h"

/* One byte encodes the readings from 350 to 2,390, in steps of 8. */
static uint8_t quantise_reading(float reading) {
    int32_t steps = (int32_t)((reading - 350) / 8);
#ifdef CLAMP
    steps = steps < 0 ? 0 : steps > 255 ? 255 : steps;
#endif
    return (uint8_t)steps;
}

void predict(const float *inputs, float *outputs) {
    const uint8_t features[] = {quantise_reading(inputs[0]), quantise_reading(inputs[1])};
    outputs[0] = forest_predict(features, 2);
}
