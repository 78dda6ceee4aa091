"""What a column's name says about it: that it counts the steps, or that it is a timing or another non-result."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

TEXT = "text"
"""The column that holds a line's words, as far as they name no number."""
CLOCK, PATH, ID, UNNAMED = "clock", "file path", "temporary id", "value"


class Role(enum.IntEnum):
    RESULT = 0
    DOUBTFUL = 1
    """Such as "waiting time", which a simulation computes and a server measures. Nothing in a log can tell."""
    LIKELY_CLOCK = 2
    """Such as "time", which a solver uses for simulated time. The values decide."""
    ASIDE = 3


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_RESULTS = _vocabulary(
    "loss losses nll ppl perplexity err error acc accuracy precision recall auc ap map iou miou bleu wer cer psnr ssim"
    " mae mse rmse energy residual norm penalty reward score checksum hash digest simulated physical errors residuals"
)
# What a computer spends its time on. A word that a simulation may time, such as "wait" or "travel", is not here.
_WORK = _vocabulary(
    "step iter iteration it batch epoch sample token image img frame train training trainer eval evaluation evaluate"
    " val valid validation test testing predict prediction inference infer generation generate decode decoding prefill"
    " encode encoding forward backward fwd bwd optimizer optim opt update data dataloader dataloading loader load"
    " loading read reading write writing save saving io checkpoint ckpt compile compilation compiling build jit init"
    " initialize initialization setup startup warmup preparation preprocess preprocessing postprocess postprocessing"
    " nms fit fitting run running execution exec compute computation computing calculation processing loop solve solver"
    " kernel matmul gemm memcpy copy h2d d2h sync allreduce reduce gather comm communication cpu gpu cuda device host"
    " real user sys system clock perf performance benchmark profile program script job model pure taken spent used"
    " finished completed done start started end ended finish stamp log logging overall e2e mpi task core process"
    " presolve progress processed download tokenization sampling rollout learn grads params send recv backprop gc"
    " extraction tuning render rendering sort sorting clustering embedding parse parsing indexing factorization"
    " conversion quantization calibration compression export upload warm trained"
)
_QUALIFIERS = _vocabulary(
    "total avg average mean median max maximum min minimum std sum cumulative current last this per in of for on at to"
    " the is was so far since all one each and utc left remaining estimated approx p50 p90 p95 p99 self main rank"
    " pct percent percentage value across ranks up that"
)
_SECONDS = _vocabulary("ms us µs μs msec msecs usec millis milliseconds microseconds sec secs second seconds")
_SECONDS |= _vocabulary("mins minutes hours hrs")
_TIMES = _vocabulary("time timing timings timer timers duration durations latency eta")
_CLOCKS = _vocabulary(
    "elapsed took runtime walltime wallclock cputime realtime uptime timestamp asctime datetime throughput speedup"
    " mfu hfu tflops gflops tflop gflop fps ips wps tps sps ups cpuleft tottime cumtime percall"
)
_ONLY_OF_COMPUTERS = _vocabulary(
    "it iter iteration step batch epoch sample token image img train training eval evaluation val validation inference"
    " forward backward fwd bwd optimizer dataloader checkpoint compile compilation jit warmup kernel memcpy gpu cuda"
    " solver wall walltime wallclock cputime runtime tflop gflop mfu"
)
_BYTES = _vocabulary("b kb mb gb tb kib mib gib tib bytes kbytes mbytes gbytes")
_MEMORY = _vocabulary("mem memory vram ram rss maxrss vms hwm")
_OF_MEMORY = _vocabulary(
    "alloc allocated allocation reserved cached peak peaked usage use free available avail active inactive delta"
    " before after retries util utilization consumed footprint resident virtual"
)
_SHORT_UNITS = _vocabulary("s h t ns")
# A sum that the CPU computed, a viscosity, a residual sum of squares, the thread that won a race.
_SHORT_FOR_TWO_THINGS = (["cpu"], ["eta"], ["remaining"], ["rss"], ["tid"])
_KNOWN = _WORK | _QUALIFIERS | _SECONDS | _TIMES | _CLOCKS | _BYTES | _MEMORY | _OF_MEMORY | _SHORT_UNITS
_KNOWN |= _vocabulary("wall times speed dt date")
_PROFILE = _KNOWN | _vocabulary(
    "section action name function filename lineno activity operation op routine call calls ncalls num count giga cycles"
    " varavg day hour matom steps instances stddev med type"
)

_ITEM = (
    r"(?:[kmg]?(?:it|iter|iteration|(?:time|atom.)?step|batch|batche|epoch|sample|seq|sequence|sentence|tok|token|word"
    r"|img|image|im|example|frame|update|row|line|record|item|file|doc|op|req|request|cell|element|call|loop|pass|byte"
    r"|[tp]?flop)s?|[kmgt]i?b)"
)
_SPAN = r"(?:[muµμ]?s(?:ecs?|econds?)?|min(?:ute)?s?)"
_LONG_SPAN = r"(?:h(?:ou)?rs?|h|days?)"
_PROGRESS = r"(?:ns|tau|(?:time)?steps?|iter(?:ation)?s?|epochs?|tokens)"
_PER = r"(?: ?/ ?|[ _-]per[ _-]| a (?=sec|min))"
_RATE = re.compile(
    rf"(?<![a-z])(?:{_ITEM}(?:{_PER}(?:gpu|device))?(?:{_PER}{_SPAN}|_s(?:ec)?|ps)|(?!min[ _]){_SPAN}{_PER}{_ITEM}"
    rf"|{_PROGRESS}{_PER}{_LONG_SPAN}|{_LONG_SPAN}{_PER}{_PROGRESS}|[st]/cpu)(?![a-z])(?P<rest>.*)"
)
_OTHER_RATE = re.compile(rf"(?<![a-z])(?!(?:[kcmn]?m|rad|deg|k?g|ft|mol|l)/)[a-z]+{_PER}s(?:ec(?:ond)?)?\)?$")
_MANY_A_SECOND = re.compile(r"\b[kMG][a-z]{3,}s/s")  # "Mpairs/s"
UNIT = re.compile(
    rf" ?((?:[a-z*-]{{1,12}}{_PER}(?:{_SPAN}|{_LONG_SPAN})|{_SPAN}{_PER}{_ITEM}|(?:hour|day)s?/ns)(?:/[a-z]+)?"
    r"|\((?:m?s|sec)\)|(?:m?s|sec)/$"  # before a number, as in "0.7s/100 iters"
    r"|(?-i:[muµμn]s|s)|(?<! )(?:m?s|h)|[mu]?secs?|(?:milli|micro)?seconds?|min(?:ute)?s?|hours?|hrs?"
    r"|[kmgt]i?b|[kmg]?bytes|[gt]flops|(?<! )(?-i:[MG])|% (?:cpu|gpu|mfu|bf16 mfu))"
    r"(?![\w/]|-\w|(?! : [a-z]) *[:=](?![=>]))",
    re.IGNORECASE,
)
"""A unit of time, speed or memory, after a number."""
AFTER_A_UNIT = re.compile(r"(?i) (?:of )?(?:memory|cpu|gpu|wall|elapsed|remaining)\b(?![\w/-]| ?[:=])")
"""Says what was measured, as in "1.5s CPU"."""
PER_ITEM = re.compile(rf"/{_ITEM}\b")

_IDENTITY = re.compile(
    r"(?:^| )(?:p?pid|(?:process|run|job|session|rdzv|experiment) (?:id|uuid)|jobid|main thread|port"
    r"|hostname|(?:host|node|run|job) name|nodename|nodelist|v num)(?: (?:is|to))?$"
)
_BUSY = re.compile(
    r"\b(?:[cg]pu (?:use|usage|util|utilization|temp|temperature|power|load|percent)|percent of cpu|load imb\w*"
    r"|page faults|context switches|file system (?:in|out)puts)\b"
)
_FINISHED_IN = re.compile(
    r"(?:^|\b(?:done|finished|complete|completed|passed|failed|skipped|deselected|xfailed|warnings?|errors?|tests?|ran"
    r"|loaded|saved|written|wrote|read|built|compiled|trained|computed|processed|generated|executed|solved|evaluated"
    r"|initiali[sz]ed|created|steps|iterations|epochs|\w*samples|tokens|tuned|finetuned|extracted|fitted|indexed|encoded"
    r"|decoded|embedded|rendered|parsed|downloaded|uploaded|fetched|sorted|shuffled|scored|tokeni[sz]ed|assembled"
    r"|factori[sz]ed|sampled|predicted|classified|clustered|optimi[sz]ed|validated|tested|preprocessed|converted"
    r"|exported|imported|cached|quanti[sz]ed|compressed|transcribed|translated|searched|prepared|examples|images"
    r"|batches|sentences|documents|files|rows)\b.*)\bin$"
)
_DATE = re.compile(
    r"\b(?:date|day|today|time|when|eta|remaining|created|updated|modified|started|finished|built|compiled|ts)\b"
)

_COUNTERS = {
    **dict.fromkeys(("globalstep", "step", "timestep", "nstep", "istep"), 1),
    **dict.fromkeys(("iteration", "iter", "it", "itr", "niter", "update", "cycle"), 2),
    "batch": 3,
    **dict.fromkeys(("epoch", "ep", "episode", "round", "generation"), 4),
}
CHOSEN_RANK, EPOCH_RANK, FRACTION_RANK, GUESSED_RANK = 0, 4, 5, 6
_NOT_A_COUNTER = re.compile(r"\b(?:per|max|min|every|total|warmup|best|last|sub|time|micro|from) \w+$")
_REMARK = re.compile(r" #\d+| \[rank\d+\]")
_WORD = re.compile(r"[^\W\d_][^\W_]*")
_CAMEL_CASE = re.compile(r"(?<=[a-z]{3})(?=[A-Z][a-z])")
_WITH_SECONDS = re.compile(r" [(\[](?:s|h|min|ns)[)\]]")


@functools.lru_cache(maxsize=4096)
def role_of(name: str) -> Role:
    name = _REMARK.sub("", name)
    role = _role_of(name)
    if role is Role.DOUBTFUL and "/" in name and not names_a_result(name):  # "stats/time"
        return max(role, _role_of(name.partition("/")[2]))
    return role


def lists_timings(heading: str) -> bool:
    """Such as "timings:" or "time (ms):". A bare "time:" may head a solver's settings."""
    words = words_of(heading)
    return not {"timings", "timers", "ms"}.isdisjoint(words) and _is_known(words)


def _role_of(name: str) -> Role:
    words = words_of(_WITH_SECONDS.sub(" seconds", name))
    if _is_identity(words):
        return Role.ASIDE
    if words in _SHORT_FOR_TWO_THINGS or words[-2:] == ["thread", "id"]:
        return Role.DOUBTFUL
    if (role := _by_a_sure_word(name, words)) is not None:
        return role
    if not _RESULTS.isdisjoint(words):
        is_timed = words[-1] in _TIMES or "time" in words[-2:-1] or _ends_with_in(words)
        if _ends_with_in(words) and _FINISHED_IN.search(" ".join(words[:-1])):
            return Role.ASIDE
        return Role.DOUBTFUL if is_timed and _is_known(words[-1:]) and "simulated" not in words else Role.RESULT
    return max(_as_time(name, words), _as_memory(name, words))


def is_a_timing(name: str) -> bool:
    """For the keys of a checkpoint, where a "memory" or a "host" may be part of the model."""
    return role_of(name) is Role.ASIDE and may_be_a_timing(name)


def may_be_a_timing(name: str) -> bool:
    words = words_of(name)
    return role_of(name) is not Role.RESULT and not _is_identity(words) and _as_memory(name, words) is Role.RESULT


def _is_identity(words: list[str]) -> bool:
    return _IDENTITY.search(" ".join(words)) is not None and not {"to", "per"} & set(words[-2:-1])


def _by_a_sure_word(name: str, words: list[str]) -> Role | None:
    """Any other word after it is what the column holds, as in "runtime_checksum"."""
    if rate := _RATE.search(name.casefold()):
        if not _RESULTS.isdisjoint(words) and not name.endswith(")"):
            return Role.DOUBTFUL
        return Role.ASIDE if _RESULTS.isdisjoint(words_of(rate["rest"])) else Role.RESULT
    if (_BUSY.search(" ".join(words)) or "(% " in name) and _RESULTS.isdisjoint(words):
        return Role.ASIDE
    places = [place for place, word in enumerate(words) if word in _CLOCKS]
    if not places or not _RESULTS.isdisjoint(after := words[places[-1] :]):
        return None
    return Role.ASIDE if _is_known(after) or after[1] in ("time", "for", "in", "of") else Role.DOUBTFUL


def _as_time(name: str, words: list[str]) -> Role:
    if words[-2:] in (["time", "step"], ["time", "steps"]) and "/" not in name:
        return Role.RESULT
    if _OTHER_RATE.search(name.casefold()):
        return Role.ASIDE if _MANY_A_SECOND.search(name) or "performance" in words else Role.DOUBTFUL
    if words in (["wall"], ["dt", "ms"], ["ts"]):
        return Role.LIKELY_CLOCK
    if words[-1:] in (["wall"], ["speed"], ["s"], ["times"]) and len(words) > 1:
        is_work = _is_known(words) and not _WORK.isdisjoint(words[:-1])
        return Role.ASIDE if is_work else Role.RESULT
    places = [
        place for place, word in enumerate(words) if word in _TIMES or (word in _SECONDS and _ends_a_name(words, place))
    ]
    if not places or words[places[0] :] == ["second"]:
        return Role.RESULT
    if _ends_with_in(words) and _FINISHED_IN.search(" ".join(words[:-1])):
        return Role.ASIDE
    if "dt" in words and "ms" not in words:
        return Role.DOUBTFUL
    if _is_known(words):
        return Role.LIKELY_CLOCK if _WORK.isdisjoint(words) and {"wall", "eta"}.isdisjoint(words) else Role.ASIDE
    before, after = words[: places[0]], words[places[0] + 1 :]
    if before and (before[-1] in _WORK or before[-1] == "wall") and _is_known(after):
        return Role.ASIDE
    if before[-1:] in (["cpu"], ["gpu"], ["wall"]) and after[:1] in (["in"], ["for"], ["spent"]):
        return Role.ASIDE
    if not before and len(after) > 1 and after[0] in ("to", "for") and after[1] in _WORK:
        return Role.ASIDE
    if after[:1] in (["taken"], ["cost"], ["consumed"]) or before[-1:] in (["takes"], ["taking"], ["cost"]):
        return Role.ASIDE
    return Role.DOUBTFUL


def _ends_a_name(words: list[str], place: int) -> bool:
    """Unlike the "ms" of "MS-SSIM", or the "second" of "second moment"."""
    return _is_known(words[place:]) or words[place - 1 : place] == ["cpu"]


def _as_memory(name: str, words: list[str]) -> Role:
    has_unit = not _BYTES.isdisjoint(words[1:]) or words[:1] == ["gb"] or name.endswith(("(M)", "(G)"))
    if not _MEMORY.isdisjoint(words):
        return Role.ASIDE if has_unit or _is_known(words) else Role.DOUBTFUL
    if has_unit and not (_OF_MEMORY - {"before", "after", "delta", "active"}).isdisjoint(words):
        return Role.ASIDE
    return Role.RESULT


def _ends_with_in(words: list[str]) -> bool:
    return words[-2:-1] == ["in"] and words[-1] in _SECONDS


def _is_known(words: Sequence[str]) -> bool:
    return _KNOWN.issuperset(words)


def only_names_a_timing(text: str) -> bool:
    """Whether these words say nothing of their own, unlike the "failed" of "3 failed in 0.12s"."""
    return _is_known(words := words_of(text)) or (len(words) < 3 and _is_identity(words))


def names_computing(name: str) -> bool:
    """Such as "train_runtime" or "it/s", and unlike "job time" or "requests/s"."""
    return any(not _ONLY_OF_COMPUTERS.isdisjoint((word, word.removesuffix("s"))) for word in words_of(name))


def names_a_result(text: str) -> bool:
    return not _RESULTS.isdisjoint(words_of(text))


def names_an_identity(name: str) -> bool:
    """Whether even a word in this column is no result, as a host's name is none."""
    return _is_identity(words_of(name)) or name.casefold() == "host"


def names_seconds(name: str) -> bool:
    """Unlike a bare "duration", which may count steps."""
    return not (_SECONDS | _SHORT_UNITS | {"time", "wall"}).isdisjoint(words_of(name))


def mentions_time(text: str) -> bool:
    return any(word in _TIMES or word in _CLOCKS or word in _SECONDS for word in words_of(text))


def heads_a_profile(line: str) -> bool:
    """Whether it is the header of a table that only says where the time went."""
    words = words_of(line.replace("t (s)", "time"))
    if not _PROFILE.issuperset(words) or ("count" in words and "call" not in words):
        return False
    timings = sum(word in _TIMES or word in _CLOCKS for word in words) + line.count("ns/day") + line.count("hour/ns")
    has_calls = not {"call", "calls", "ncalls"}.isdisjoint(words)
    if has_calls:
        return timings > 0
    return timings > 1 and ("%" in line or "ns/day" in line)


def may_be_a_date(name: str) -> bool:
    return _DATE.search(" ".join(words_of(name))) is not None or role_of(name) is Role.ASIDE


@functools.lru_cache(maxsize=4096)
def counter_rank(name: str, chosen: str | None) -> int | None:
    """The lowest rank on a line is its step. None for a column that counts no steps."""
    if chosen is not None:
        return CHOSEN_RANK if matches(name, [chosen]) else None
    words = re.sub(r" (?:idx|index|no|num|number|id)$", "", " ".join(words_of(name)))
    if words == "num updates" or name == "Up.":
        return _COUNTERS["update"]
    if role_of(name) is not Role.RESULT or (_NOT_A_COUNTER.search(words) and words != "time step"):
        return None
    if words in ("epoch train", "epoch val", "iter train", "iter val"):
        words = words.partition(" ")[0]
    return _COUNTERS.get(words.rpartition(" ")[2]) if "#" not in name[1:] else None


def is_a_plain_counter(name: str) -> bool:
    """Such as "step". "converged at step" or "niter" is a result or a setting, unless it comes again and again."""
    name = name.casefold()
    return (len(words_of(name)) == 1 and not name.startswith("n")) or "global" in name


def importance(name: str) -> int:
    """Lowest for the result that people look at first."""
    words = words_of(name)
    if "loss" in words and "scale" not in words:
        return 0 if {"loss", "total", "train", "training", "lm"}.issuperset(words) else 1
    return 3 if _RESULTS.isdisjoint(words) or "norm" in words else 2


def matches(name: str, patterns: Sequence[str]) -> bool:
    """In any letter case, with `*` as a wildcard, and with or without the unit or number that follows the name."""
    forms = name.casefold(), re.sub(r" [(\[#].*", "", name.casefold())
    return any(fnmatchcase(form, pattern.casefold().replace("[", "[[]")) for form in forms for pattern in patterns)


def words_of(name: str) -> list[str]:
    return _WORD.findall(_CAMEL_CASE.sub(" ", name).lower())
