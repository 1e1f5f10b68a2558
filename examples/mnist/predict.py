"""Predicts a digit for each row of some CSV files, with the weights that stream.py has saved.

Any number of workers share the rows. The output's parts, in name order, line up with the input.
"""

import argparse

import tensorflow as tf

import digits
import treadle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--mode", choices=["error", "resume", "overwrite"], default="error")
    parser.add_argument("--watch", action="store_true", help="go on until `treadle stop`")
    arguments = parser.parse_args()

    model, _ = digits.build_model()
    latest = tf.train.latest_checkpoint(treadle.path(f"{arguments.model}/checkpoints"))
    if latest is None:
        parser.error(f"{arguments.model} has no checkpoint; run stream.py first")
    tf.train.Checkpoint(model=model).restore(latest).expect_partial()

    features = digits.FEATURES["csv"]
    feed = treadle.Feed(arguments.input, features, batch_size=256, watch=arguments.watch)
    with feed.results(arguments.output, mode=arguments.mode) as out:
        for batch in feed.dataset():
            predictions = tf.argmax(model(batch["image"]), axis=1)
            out.write({"label": batch["label"], "prediction": predictions})
    print(f"predicted {feed.stats()['rows']} digits")


if __name__ == "__main__":
    main()
