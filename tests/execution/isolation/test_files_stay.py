"""By every method, a run sees its own writes, the next run does not, and the user's files never do."""

import os
import sys

import pytest

from tests.programs import COUNT

pytestmark = pytest.mark.slow

DAMAGE = f"""
test "$(cat ckpt/100 linked/200 big | head -c 6)" = 100200
test ! -e new
rm ckpt/100; echo later >> linked/200; mv ckpt/300 ckpt/301; chmod 600 ckpt/301; ln ckpt/400 twin; echo x > twin
echo more >> big; truncate -s 5 big2; mkdir -p new/deep; echo x > new/deep/file; ln -s deep new/link
echo beside >> ../beside
{sys.executable} -S -c 'import shutil; shutil.rmtree("old")' || rm -r old
test ! -e ckpt/100 -a ! -e old -a "$(cat ckpt/301)" = 300 -a "$(tail -c 5 big)" = more -a "$(cat ckpt/400)" = x
echo loss 0.5
"""


def state_of(top):
    paths = [path for path in top.rglob("*") if not path.is_dir()]
    return {str(path): (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) for path in paths}, {
        *top.rglob("*")
    }


def test_nothing_that_a_run_does_reaches_the_files(isolated, folder, tmp_path):
    for name in ("ckpt/100", "ckpt/200", "ckpt/300", "ckpt/400", "old/a/b", "../beside"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name[-3:])
    (folder / "linked").symlink_to(folder / "ckpt")
    for name in ("big", "big2"):
        (folder / name).write_bytes(bytes(3 << 20))
    before = state_of(tmp_path)
    answer = isolated(DAMAGE)
    assert answer["exit_code"] == 0, answer["summary"]
    assert state_of(tmp_path) == before


def test_a_folder_may_be_renamed(isolated, folder):
    (folder / "out/deep").mkdir(parents=True)
    (folder / "out/deep/big").write_bytes(bytes(3 << 20))
    rename = f"""{sys.executable} -S -c 'import os; os.rename("out", "old")'; echo x >> old/deep/big; ls"""
    answer = isolated(rename)
    assert (answer["exit_code"], os.listdir(folder)) == (0, ["out"]), answer["summary"]
    assert (folder / "out/deep/big").stat().st_size == 3 << 20


def test_a_folder_that_the_command_names_is_protected_and_compared(isolated, tmp_path, numbered_runs):
    (out := tmp_path / "scratch, a:b").mkdir()
    (out / "last").write_text("mine")
    answer = isolated(COUNT + 'cd "${1#*=}"; test "$(cat last)" = mine; echo loss 0.$n > last', f"--output_dir={out}")
    assert answer["differences"] == [".../scratch, a:b/last"], answer["summary"]
    assert (out / "last").read_text() == "mine"


def test_a_path_of_the_programs_own_is_protected_or_stops_the_run(isolated, method, tmp_path, numbered_runs):
    (last := tmp_path / "last").write_text("mine")
    answer = isolated(COUNT + f"echo start; echo loss 0.$n > {last} || true")
    assert last.read_text() == "mine"
    if method == "copy":
        assert answer["exit_code"] == 2
        assert f"would change {last}" in answer["summary"]
    else:
        assert answer["differences"] == [".../last"]


def test_a_large_data_set_is_not_copied(isolated, folder):
    with (folder / "data.bin").open("wb") as file:
        file.truncate(1 << 40)  # no disk here could hold it, and no test could wait for it to be read
    assert isolated("head -c 4 data.bin | od -An -tu4")["exit_code"] == 0


def test_each_run_has_a_temporary_folder_that_is_no_result(isolated, tmp_path, numbered_runs):
    (temporary := tmp_path / "tmp").mkdir()
    script = COUNT + 'test -z "$(ls $TMPDIR)"; echo 0.$n > $TMPDIR/file; echo loss 0.5'
    assert isolated(script, TMPDIR=str(temporary))["exit_code"] == 0
    assert os.listdir(temporary) == []


def test_caches_last_and_are_no_results_but_an_autotuners_choices_do_not_last(isolated, tmp_path, numbered_runs):
    (home := tmp_path / "home").mkdir()
    (home / ".cache").mkdir()
    (home / ".triton").mkdir()
    script = """
    mkdir -p ~/.cache/hub $TORCHINDUCTOR_CACHE_DIR/ab $TRITON_CACHE_DIR/cd
    tuned="$TORCHINDUCTOR_CACHE_DIR/ab/k.best_config $TRITON_CACHE_DIR/cd/k.autotune.json"
    compiled="$TORCHINDUCTOR_CACHE_DIR/ab/k.so $TRITON_CACHE_DIR/cd/k.cubin $HOME/.cache/hub/model"
    for file in $tuned; do test ! -e $file; touch $file; done
    for file in $compiled; do echo x >> $file; test $(wc -l < $file) = $n; done
    echo loss 0.5
    """
    answer = isolated(COUNT + script, HOME=str(home), XDG_CACHE_HOME="", TRITON_CACHE_DIR="")
    assert answer["exit_code"] == 0, answer
    assert (home / ".cache/hub/model").read_text() == "x\nx\n"


def test_an_output_folder_within_a_cache_is_protected(isolated, tmp_path, numbered_runs):
    (out := tmp_path / "home/.cache/runs").mkdir(parents=True)
    answer = isolated(COUNT + 'echo loss 0.$n > "$1/log"', out, HOME=str(tmp_path / "home"))
    assert (answer["exit_code"], os.listdir(out)) == (1, []), answer["summary"]
