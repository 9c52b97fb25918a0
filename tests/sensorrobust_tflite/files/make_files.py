"""Generate the files in this directory with the Keras recipe of docs/shipped-file.md, from simulated data.

It needs `pip install tensorflow tf2onnx tf-keras "numpy<2.6"`, which the tests do not. The files here are from
TensorFlow 2.22 and Keras 3.16.
"""

import json
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from keras import layers

OUTPUT_DIRECTORY = Path(__file__).parent
keras.utils.set_random_seed(0)
WINDOWS = np.random.default_rng(0).uniform(0, 1, (512, 4, 3)).astype(np.float32)
ROWS = WINDOWS[:, -1]
CO_TARGETS = ROWS @ [4, 2, -1] + 1


def train_model(inputs, targets, *model_layers, batch_size=None, loss="mse"):
    model = keras.Sequential([keras.Input(inputs.shape[1:], batch_size=batch_size), *model_layers])
    model.compile(keras.optimizers.Adam(0.03), loss)
    model.fit(inputs, targets, epochs=1 if batch_size else 30, batch_size=batch_size or 64, verbose=0)
    return model


def convert_model(model, file_name, training_inputs=None):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if training_inputs is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([sample[None]] for sample in training_inputs)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    (OUTPUT_DIRECTORY / file_name).write_bytes(converter.convert())


def convert_with_float_io(model, file_name):
    """Quantise the network, but leave its inputs and outputs as floats."""
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in ROWS)
    (OUTPUT_DIRECTORY / file_name).write_bytes(converter.convert())


dense = train_model(ROWS, CO_TARGETS, layers.Dense(8, "relu"), layers.Dense(1))
convert_model(dense, "dense.tflite")
convert_model(dense, "dense_int8.tflite", ROWS)
convert_with_float_io(dense, "dense_int8_inside.tflite")
dense(ROWS)
dense.export(OUTPUT_DIRECTORY / "dense.onnx", format="onnx")

convolution = train_model(
    WINDOWS, CO_TARGETS, layers.Conv1D(4, 2, activation="relu"), layers.Flatten(), layers.Dense(1)
)
convert_model(convolution, "convolution_int8.tflite", WINDOWS)

gases = train_model(ROWS, ROWS.argmax(axis=1), layers.Dense(3, "softmax"), loss="sparse_categorical_crossentropy")
convert_model(gases, "gases_int8.tflite", ROWS)

lstm = train_model(WINDOWS, CO_TARGETS, layers.LSTM(3, unroll=True), layers.Dense(1), batch_size=1)
convert_model(lstm, "lstm.tflite")

# One step of a network that keeps its state in the file's variables, as firmware runs it.
stateful = train_model(
    ROWS[:, None], CO_TARGETS, layers.SimpleRNN(3, stateful=True, unroll=True), layers.Dense(1), batch_size=1
)
stateful.layers[0].reset_state()
saved_model_directory = tempfile.mkdtemp()
stateful.export(saved_model_directory)
(OUTPUT_DIRECTORY / "stateful.tflite").write_bytes(
    tf.lite.TFLiteConverter.from_saved_model(saved_model_directory).convert()
)

# Keras 2 converts to one LSTM operator, which keeps its state between calls although the layer is not stateful.
tf_keras.utils.set_random_seed(0)
keras2_layers = tf_keras.layers
fused = tf_keras.Sequential([keras2_layers.Input((4, 3), batch_size=1), keras2_layers.LSTM(3), keras2_layers.Dense(1)])
convert_model(fused, "lstm_fused.tflite")

test_windows = WINDOWS[:12].round(3)
results = {
    "windows": test_windows,
    "lstm_fused": np.concatenate([fused(window[None]) for window in test_windows]),
    "dense": dense(test_windows[:, -1]),
    "convolution": convolution(test_windows),
    "gases": gases(test_windows[:, -1]),
    "lstm": np.concatenate([lstm(window[None]) for window in test_windows]),
    "stateful": np.concatenate([stateful(row[None, None]) for row in test_windows[:, -1]]),
}
(OUTPUT_DIRECTORY / "keras.json").write_text(
    json.dumps({name: np.array(values, float).round(6).tolist() for name, values in results.items()})
)
