import os


def nothing(message):
    pass


def note_call(message):
    with open(os.environ["BENCHMARK_CALLS"], "a") as calls:
        calls.write(f"{message.id}\n")
