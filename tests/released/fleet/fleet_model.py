def predict(rows):
    return rows[:, 0]


def predict_with_offset(rows):
    return rows[:, 0] + 3
