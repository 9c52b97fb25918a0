def compensated(inputs):
    return (inputs[:, 0] - inputs[:, 1]) / 50


def naive(inputs):
    return (inputs[:, 0] - 20) / 50
