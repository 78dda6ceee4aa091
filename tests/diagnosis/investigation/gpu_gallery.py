"""Whole GPU programs with one fault each, and the edit that mends it. The causes and the lines are model-labelled."""

from tests.diagnosis.investigation.gallery import Known

DETERMINISTIC = {"torch.manual_seed(0)": "torch.manual_seed(0)\ntorch.use_deterministic_algorithms(True)"}
EITHER = ("varies", "fragile")
"""Timing decides whether two unmodified runs show the fault."""

EARLY = [
    Known("message_passing.py", ("torch",), "rounding-order", ("index_add_",), "wb-deterministic-torch", DETERMINISTIC),
    Known(
        "trainer_long_context.py",
        ("torch", "transformers", "accelerate"),
        "rounding-order",
        (".train()",),
        "wb-deterministic-torch",
        {"set_seed(42)": "enable_full_determinism(42)"},
    ),
    Known(
        "compiled_embedding.py",
        ("torch", "triton"),
        "rounding-order",
        ("self.words(tokens)",),
        "wb-deterministic-torch",
        DETERMINISTIC,
    ),
    Known(
        "compiled_statistics.py",
        ("torch", "triton"),
        "process-dependent",
        ("@torch.compile",),
        "pin-autotuning",
        {"max_autotune_pointwise": "deterministic"},
        EITHER,
    ),
    Known(
        "image_features.py",
        ("torch",),
        "process-dependent",
        ("benchmark = True",),
        "cudnn-first-choice",
        {"benchmark = True": "benchmark = False"},
    ),
    Known(
        "triton_row_norms.py",
        ("torch", "triton"),
        "process-dependent",
        ("@triton.autotune",),
        "pin-autotuning",
        {"(256, 512, 1024)": "(512,)"},
        EITHER,
    ),
    Known(
        "triton_weight_gradient.py",
        ("torch", "triton"),
        "rounding-order",
        ("tl.atomic_add",),
        "exact-atomics",
        {
            "tl.atomic_add(gradient + columns,": "tl.store(gradient + places,",
            "upstream.new_zeros(64)": "torch.empty_like(upstream)",
            "None, gradient": "None, gradient.sum(0)",
        },
    ),
    Known(
        "pinned_staging.py",
        ("torch",),
        "missing-sync",
        ("non_blocking=True", "staging.copy_"),
        None,
        {"    staging.copy_": "    torch.cuda.current_stream().synchronize()\n    staging.copy_"},
        EITHER,
    ),
    Known(
        "prefetcher.py",
        ("torch",),
        "missing-sync",
        ("non_blocking=True", "model(images)"),
        None,
        {"        yield": "        torch.cuda.current_stream().wait_stream(side)\n        yield"},
        EITHER,
    ),
    Known(
        "jax_segment_sum.py",
        ("jax",),
        "rounding-order",
        ("segment_sum",),
        "xla-deterministic",
        {
            "jax.ops.segment_sum(features, molecules, 16)": (
                "jax.ops.segment_sum((features * 2**16).astype(int), molecules, 16) / 2**16"
            )
        },
    ),
    Known(
        "diffusion.cu",
        (),
        "missing-sync",
        ("cudaMemcpyDeviceToHost",),
        None,
        {"    cudaMemcpy(heat.data()": "    cudaStreamSynchronize(stream);\n    cudaMemcpy(heat.data()"},
    ),
    Known(
        "kinetic_energy.cu",
        (),
        "rounding-order",
        ("atomicAdd",),
        "exact-atomics",
        {"atomicAdd(total, 0.5f * speed * speed)": "atomicAdd((int*)total, int(512 * speed * speed))"},
    ),
]
LATE = [
    Known(
        "lightning_upsampling.py",
        ("lightning",),
        "rounding-order",
        ("interpolate",),
        "wb-deterministic-torch",
        {'"bilinear"': '"nearest"'},
    ),
    Known(
        "accelerate_predictions.py",
        ("torch", "accelerate"),
        "missing-sync",
        ("non_blocking=True", ".numpy()"),
        None,
        {", non_blocking=True": ""},
        EITHER,
    ),
    Known(
        "averaged_weights.py",
        ("torch",),
        "missing-sync",
        ("lerp_",),
        None,
        {"    with torch.cuda.stream": "    side.wait_stream(torch.cuda.current_stream())\n    with torch.cuda.stream"},
        EITHER,
    ),
    Known(
        "padded_cache.py",
        ("torch",),
        "uninitialized-memory",
        ("torch.empty(",),
        None,
        {"torch.empty(": "torch.zeros("},
        EITHER,
    ),
    Known(
        "cupy_gridding.py",
        ("cupy",),
        "rounding-order",
        ("atomicAdd",),
        "exact-atomics",
        {
            "float* grid": "int* grid",
            "weights[sample]);": "int(1000 * weights[sample]));",
            "512, cupy.float32": "512, cupy.int32",
        },
    ),
    Known(
        "jax_projections.py",
        ("jax",),
        "process-dependent",
        ("@ basis",),
        "pin-autotuning",
        {"import jax\n": 'import os\n\nos.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"\nimport jax\n'},
    ),
    Known(
        "frame_upload.cu",
        (),
        "missing-sync",
        ("cudaMemcpyHostToDevice",),
        None,
        {"cudaMemcpy(frame,": "cudaMemcpyAsync(frame,", "cudaMemcpyHostToDevice": "cudaMemcpyHostToDevice, stream"},
        EITHER,
    ),
]
GPU_PROGRAMS = [each._replace(needs_gpu=True, is_late=each in LATE) for each in EARLY + LATE]
