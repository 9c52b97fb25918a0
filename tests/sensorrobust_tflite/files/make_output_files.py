"""Generate the `outputs_*.tflite` files, which have several outputs and literal weights. See make_files.py."""

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

OUTPUT_DIRECTORY = Path(__file__).parent
ROWS = np.random.default_rng(0).uniform(0, 1, (512, 2)).astype(np.float32)


def apply_affine(values, weights, bias):
    layer = layers.Dense(np.size(bias))
    output = layer(values)
    layer.set_weights([np.reshape(weights, (values.shape[-1], -1)), np.ravel(bias)])
    return output


def build_outputs(values):
    """The prediction is 10 × the first value, with different bounds, and the fault is the second value."""
    return {
        "prediction": apply_affine(values, [10, 0], 0),
        "lower": apply_affine(values, [9, 0], -1),
        "upper": apply_affine(values, [12, 0], 2),
        "fault": apply_affine(values, [0, 1], 0),
    }


def convert_model(model, file_name, *, is_quantised=False):
    model(np.zeros((1, *model.input_shape[1:]), np.float32))
    with tempfile.TemporaryDirectory() as directory:
        model.export(directory)
        converter = tf.lite.TFLiteConverter.from_saved_model(directory)
        if is_quantised:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([row[None]] for row in ROWS)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
        (OUTPUT_DIRECTORY / f"outputs_{file_name}.tflite").write_bytes(converter.convert())


row = keras.Input((2,))
convert_model(keras.Model(row, list(build_outputs(row).values())), "list")
convert_model(keras.Model(row, build_outputs(row)), "dict_int8", is_quantised=True)
convert_model(keras.Model(row, {"logits": apply_affine(row, [[3, 0], [0, 2]], [1, 1])}), "logits")

# The state is the running sum of the first value, and the current second value.
step = keras.Input((1, 2), batch_size=1)
recurrent_layer = layers.SimpleRNN(2, activation=None, use_bias=False, stateful=True, unroll=True)
state = recurrent_layer(step)
recurrent_layer.set_weights([np.eye(2), np.diag([1, 0])])
outputs = build_outputs(state)
convert_model(keras.Model(step, outputs | {"fault": outputs["fault"] > 0.5}), "stateful")
