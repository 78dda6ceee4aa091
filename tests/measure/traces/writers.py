"""Writes launches as each tool would, from the tools' layouts. A launch is (name, blocks, instructions)."""

import json
import sqlite3
from contextlib import closing

LONG_NAME = 'void ns::(anonymous namespace)::scale<float, N - 1, "é">(float const*, int)'
LAUNCHES = [("fill", 2, 640), (LONG_NAME, 1200, 5_364_219), ("fill", 2, 640), ("reduce(int*, int)", 1, 77)]
MANGLED = [("_Z4fillPf", 2, 640), ("_Z5scalePKfi", 1200, 5_364_219), ("_Z4fillPf", 2, 640), ("_Z3sumPi", 1, 77)]
THREADS = 128
DURATION_NS = 1250

NSYS_HEADER = (
    "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),DymSMem (MB),Bytes (MB),"
    "Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,GreenCtx,Strm,Name"
)


def start_ns(position):
    return 1_500_000_000 + 2000 * position


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def lines(*parts):
    return "".join(f"{line}\n" for part in parts for line in ([part] if isinstance(part, str) else part))


def nvbit_lines(launches, opcodes=False):
    total = 0
    for index, (name, blocks, count) in enumerate(launches):
        total += count
        counts = f"kernel instructions {count}, total instructions {total}"
        yield f"kernel {index} - {name} - #thread-blocks {blocks},  {counts}"
        if opcodes:
            yield from (f"  EXIT = {blocks}", f"  HGMMA.64x8x16.F32 = {count - blocks - 5}", "  MOV = 5")


def nvbit(launches, opcodes=True, warp_level=1):
    banner = "------------- NVBit (NVidia Binary Instrumentation Tool v1.7.5) Loaded --------------"
    setting = f"    COUNT_WARP_LEVEL = {warp_level} - Count warp level or thread level instructions"
    return lines(banner, setting, "-" * 100, nvbit_lines(launches, opcodes))


def simulator_block(names, cycles, instructions, totals, uid=1, seconds=1, misses=7):
    return lines(
        f"kernel_name = {' '.join(names)} ",
        f"kernel_launch_uid = {' '.join(str(uid + index) for index in range(len(names)))} ",
        f"gpu_sim_cycle = {cycles}",
        f"gpu_sim_insn = {instructions}",
        "gpu_ipc =       -nan",
        f"gpu_tot_sim_cycle = {totals[0]}",
        f"gpu_tot_sim_insn = {totals[1]}",
        f"gpu_total_sim_rate={1000 // seconds}",
        f"\tL1D_cache_core[0]: Access = 272, Miss = {misses}, Miss_rate = 0.118",
        f"elapsed = {seconds}.5",
        f"gpgpu_simulation_time = 0 days, 0 hrs, 0 min, {seconds} sec ({seconds} sec)",
        f"gpgpu_simulation_rate = {1000 // seconds} (inst/sec)",
    )


def gpgpusim(launches, **figures):
    text, totals = "  *** GPGPU-Sim Simulator Version 4.2.0  [build 1] ***\n", (0, 0)
    for uid, (name, blocks, count) in enumerate(launches, 1):
        totals = totals[0] + 10 * blocks, totals[1] + count
        shape = f"gridDim= ({blocks},1,1) blockDim = ({THREADS},1,1) "
        text += f"GPGPU-Sim PTX: pushing kernel '{name}' to stream 0, {shape}\n"
        text += simulator_block([name], 10 * blocks, count, totals, uid, **figures)
    return text + "GPGPU-Sim: *** exit detected ***\n"


def accelsim(launches):
    header = (
        "kernel id, kernel mangled name, grid_dimX, grid_dimY, grid_dimZ, #blocks, block_dimX, block_dimY, "
        "block_dimZ, #threads, total_insts, total_reported_insts"
    )
    rows = (
        f"kernel-{index}.trace, {name}, {blocks}, 1, 1, {blocks}, {THREADS}, 1, 1, {THREADS}, {count},{count}"
        for index, (name, blocks, count) in enumerate(launches, 1)
    )
    return lines(header, rows)


def kineto(launches):
    events = [{"ph": "M", "name": "process_name"}, {"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy", "ts": 1}]
    for index, (name, blocks, _) in enumerate(launches):
        args = {"device": 0, "stream": 7, "grid": [blocks, 1, 1], "block": [THREADS, 1, 1]}
        times = {"ts": start_ns(index) / 1000, "dur": DURATION_NS / 1000}
        events.append({"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, **times, "args": args})
    trace = {"deviceProperties": [{"id": 0, "name": "NVIDIA L4"}], "traceEvents": events, "host_name": "gpu-box-17"}
    return json.dumps(trace, indent=1)


def _track(name, pid, tid=None):
    return {"ph": "M", "name": "thread_name" if tid else "process_name", "pid": pid, "tid": tid, "args": {"name": name}}


def _span(name, position, **more):
    return {"ph": "X", "name": name, "ts": start_ns(position) / 1000, "dur": DURATION_NS / 1000, **more}


def tensorflow(launches):
    titles = ["/job:localhost/replica:0/task:0/device:GPU:0", "/device:GPU:0/stream:all", "/device:GPU:0/stream:7"]
    events = [_track(f"{title} Compute", pid) for pid, title in enumerate(titles)]
    events.append(_span("MEMCPYHtoD", 0, cat="Op", pid=2, tid=0))
    events += [
        _span(name, at, cat="Op", pid=pid, tid=0) for at, (name, _, _) in enumerate(launches) for pid in range(3)
    ]
    return json.dumps({"traceEvents": events}, indent=4)


def xla(launches):
    events = [_track("/device:GPU:0", 1), _track("Stream #7(Compute)", 1, 13), _track("XLA Ops", 1, 99)]
    events += [_track("/host:CPU", 701), _span("jit(f)", 0, pid=701, tid=1), _span("MemcpyH2D", 0, pid=1, tid=13)]
    for at, (name, blocks, _) in enumerate(launches):
        details = f"regs:16 static_shared:0 dynamic_shared:0 grid:{blocks},1,1 block:{THREADS},1,1 occ_pct:100"
        events += [_span("fusion", at, pid=1, tid=99), _span(name, at, pid=1, tid=13, args={"kernel_details": details})]
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": [*events, {}]}, indent=1)


def nsys_lines(launches, streams=1):
    yield NSYS_HEADER
    yield "1000,800,5,,,,,,,,,,0.004,5000.000,Pageable,Device,NVIDIA L4 (0),1,,7,[CUDA memcpy Host-to-Device]"
    for index, (name, blocks, _) in enumerate(launches):
        yield (
            f"{start_ns(index)},{DURATION_NS},{index},{blocks},1,1,{THREADS},1,1,16,0.000,0.000,,,,,NVIDIA L4 (0),1,,"
            f"{7 + blocks % streams},{quoted(name) if ',' in name else name}"
        )


def nsys(launches):
    return lines(nsys_lines(launches))


def nsys_sqlite(path, launches):
    columns = (
        "start, end, deviceId, greenContextId, streamId, demangledName, gridX, gridY, gridZ, blockX, blockY, blockZ"
    )
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT)")
        database.execute("INSERT INTO StringIds VALUES (-1, 'USER=someone')")
        if launches:
            database.execute(f"CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL ({columns})")
        for index, (name, blocks, _) in reversed(list(enumerate(launches))):
            database.execute("INSERT INTO StringIds VALUES (?, ?)", (index, name))
            database.execute(
                "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (?, ?, 0, NULL, 7, ?, ?, 1, 1, ?, 1, 1)",
                (start_ns(index), start_ns(index) + DURATION_NS, index, blocks, THREADS),
            )
    return path


def ncu_details(launches):
    header = (
        '"ID","Process ID","Process Name","Host Name","Kernel Name","Context","Stream","Block Size","Grid Size",'
        '"Device","CC","Section Name","Metric Name","Metric Unit","Metric Value","Rule Name","Rule Description"'
    )
    rows = (
        f'"{index}","99","app","gpu-box-17",{quoted(name)},"1","7",'
        f'"({THREADS}, 1, 1)","({blocks}, 1, 1)","0","8.9",{end}'
        for index, (name, blocks, count) in enumerate(launches)
        for end in (
            '"Speed Of Light","Duration","usecond","1.25"',
            '"Speed Of Light","","","","SOLBottleneck","Too small a grid, for one thing."',
            f'"Instruction Statistics","Executed Instructions","inst","{count:,}"',
        )
    )
    return lines("==PROF== Connected to process 99 (/home/someone/app)", header, rows)


def ncu_raw(launches):
    header = (
        '"ID","Process ID","Process Name","Host Name","Kernel Name","Kernel Time","Context","Stream",'
        '"dram__bytes_read.sum","gpu__time_duration.sum","launch__block_size","launch__grid_size","smsp__inst_executed.sum"'
    )
    rows = (
        f'"{index}","99","app","gpu-box-17",{quoted(name)},"2024-Nov-17 16:41:51","1","7","4.50","1,250",'
        f'"{THREADS}","{blocks:,}","{count:,}"'
        for index, (name, blocks, count) in enumerate(launches)
    )
    return lines(header, '"","","","","","","","","Kbyte","nsecond","","","inst"', rows)


def nvprof(launches):
    header = (
        '"Start","Duration","Grid X","Grid Y","Grid Z","Block X","Block Y","Block Z","Registers Per Thread",'
        '"Static SMem","Dynamic SMem","Size","Throughput","Device","Context","Stream","Name"'
    )
    copy = '1.000000,1.440000,,,,,,,,,,0.000160,0.108654,"Tesla K80 (0)","1","7","[CUDA memcpy HtoD]"'
    rows = (
        f'{start_ns(index) / 1e9:f},1.250000,{blocks},1,1,{THREADS},1,1,8,0,0,,,"Tesla K80 (0)","1","7",'
        + quoted(f"{name} [{100 + index}]")
        for index, (name, blocks, _) in enumerate(launches)
    )
    return lines("==7== Profiling result:", header, "s,us,,,,,,,,B,B,MB,GB/s,,,,", copy, rows)


def nvprof_metrics(launches):
    rows = (
        f'"Tesla K80 (0)","1","7",{quoted(name)},{index},{count},0.500000'
        for index, (name, _, count) in enumerate(launches)
    )
    return lines('"Device","Context","Stream","Kernel","Correlation_ID","inst_executed","ipc"', ",,,,,,", rows)


def rocprof_v1(launches):
    header = '"Index","KernelName","gpu-id","queue-id","pid","grd","wgr","sig","obj","SQ_WAVES","BeginNs","EndNs"'
    rows = (
        f'{index},{quoted(name)},2,0,99,{blocks * THREADS},{THREADS},"0x0","0x7f50a7abb600",{2 * blocks},'
        f"{start_ns(index)},{start_ns(index) + DURATION_NS}"
        for index, (name, blocks, _) in enumerate(launches)
    )
    return lines(header, rows)


def rocprof_v3(launches):
    header = (
        '"Kind","Agent_Id","Queue_Id","Stream_Id","Dispatch_Id","Kernel_Id","Kernel_Name","Start_Timestamp",'
        '"End_Timestamp","Workgroup_Size_X","Workgroup_Size_Y","Workgroup_Size_Z","Grid_Size_X","Grid_Size_Y","Grid_Size_Z"'
    )
    rows = (
        f'"KERNEL_DISPATCH","Agent 1",1,7,{index},16,{quoted(name)},{start_ns(index)},{start_ns(index) + DURATION_NS},'
        f"{THREADS},1,1,{blocks * THREADS - 1},1,1"
        for index, (name, blocks, _) in enumerate(launches)
    )
    return lines(header, rows)


def rocprof_counters(launches):
    header = (
        '"Correlation_Id","Dispatch_Id","Agent_Id","Queue_Id","Grid_Size","Kernel_Name","Workgroup_Size",'
        '"Counter_Name","Counter_Value"'
    )
    rows = (
        f'{index},{index},1,1,{blocks * THREADS},{quoted(name)},{THREADS},"{counter}",1.638400e+04'
        for index, (name, blocks, _) in enumerate(launches)
        for counter in ("SQ_WAVES", "GRBM_COUNT")
    )
    return lines(header, rows)


# Each text format: its writer, its name, and the columns that it fills besides the kernel's name.
TIMED = {"blocks", "threads", "start_ns", "duration_ns"}
TEXT_FORMATS = {
    nvbit: ("nvbit", {"blocks", "instructions"}),
    gpgpusim: ("gpgpusim", {"blocks", "threads", "instructions", "cycles"}),
    accelsim: ("accelsim", {"blocks", "threads", "instructions"}),
    kineto: ("kineto", TIMED),
    tensorflow: ("tensorflow", {"start_ns", "duration_ns"}),
    xla: ("xla", TIMED),
    nsys: ("nsys", TIMED),
    ncu_details: ("ncu", {"blocks", "threads", "duration_ns", "instructions"}),
    ncu_raw: ("ncu", {"blocks", "threads", "duration_ns", "instructions"}),
    nvprof: ("nvprof", TIMED),
    nvprof_metrics: ("nvprof", {"instructions"}),
    rocprof_v1: ("rocprof", TIMED),
    rocprof_v3: ("rocprof", TIMED),
    rocprof_counters: ("rocprof", {"blocks", "threads"}),
}
TABLES = [writer for writer in TEXT_FORMATS if writer not in (nvbit, gpgpusim, kineto, tensorflow, xla)]


def launches_for(writer):
    return MANGLED if writer in (gpgpusim, accelsim) else LAUNCHES
