"""Transforms where several tasks, and so several feed services, take part."""

ON_PARAMETER_SERVERS = """
    import tensorflow as tf
    import treadle

    resolver, task = tf.distribute.cluster_resolver.TFConfigClusterResolver(), treadle.task()
    if not task.is_chief:
        import time

        server = tf.distribute.Server(resolver.cluster_spec(), task.type, task.index, "grpc")
        while task.type == "ps" or not task.training_done:
            time.sleep(0.1)
        raise SystemExit

    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    features = {
        name: treadle.Feature("string", columns="word", transform=treadle.Lookup(vocabulary))
        for name, vocabulary in (("list", ["c", "b"]), ("file", "tokens.txt"))
    }
    feed = treadle.Feed("words.csv", features, batch_size=3, header=True, epochs=None)
    batches = iter(coordinator.create_per_worker_dataset(lambda: feed.distribute(strategy)))
    batch = coordinator.schedule(tf.function(lambda given: next(given)), args=(batches,)).fetch()
    print("got", batch["list"].tolist(), batch["file"].tolist())
"""


def test_workers_get_the_vocabularies_of_the_chiefs_dataset(local):
    (local.folder / "words.csv").write_text("word\n" + "a\nb\nc\n" * 10)
    (local.folder / "tokens.txt").write_text("a\nc\n")
    job = local.start_script(ON_PARAMETER_SERVERS, chief=1, worker=1, ps=1)
    assert "AutoGraph" not in job.finish()
    assert "got [0, 2, 1] [1, 0, 2]" in job.said("chief:0")


def test_workers_whose_vocabularies_differ_are_refused(local):
    (local.folder / "words.csv").write_text("word\n" + "a\nb\n" * 100)
    script = """
        import treadle

        tokens = ["a", "b"] if treadle.task().is_chief else ["b", "a"]
        features = {"word": treadle.Feature("string", transform=treadle.Lookup(tokens))}
        list(treadle.Feed("words.csv", features, batch_size=4, header=True, tail="pad"))
    """
    output = local.start_script(script, worker=2).finish(expected_code=255)
    assert "share a feed but differ in its paths, filters, transforms" in output
