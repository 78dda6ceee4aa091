"""Lines for the programs that tests write. With the fixture `numbered_runs`, each sets `n` to its run, from 1 on."""

COUNT = 'echo >> "$RUNS"; n=$(wc -l < "$RUNS"); '
COUNT_IN_PYTHON = (
    "import os; print(file=open(os.environ['RUNS'], 'a'), flush=True); n = os.path.getsize(os.environ['RUNS'])\n"
)
