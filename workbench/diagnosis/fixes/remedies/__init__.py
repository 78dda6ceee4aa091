"""The remedies, in the order in which they are tried and written. To add one, write its file and list it here."""

from workbench.diagnosis.fixes.remedies import (
    copy_arguments,
    cublas_workspace,
    cudnn_flags,
    hash_seed,
    math_attention,
    one_thread,
    restore_state,
    seed_new_generators,
    seeds,
    serial_launches,
    switch,
    switch_for_torch,
    torch_flag,
    xla_flags,
    zero_memory,
)

REMEDIES = (
    restore_state.REMEDY,
    seeds.REMEDY,
    seed_new_generators.REMEDY,
    copy_arguments.REMEDY,
    hash_seed.REMEDY,
    switch.REMEDY,
    cudnn_flags.REMEDY,
    math_attention.REMEDY,
    cublas_workspace.REMEDY,
    torch_flag.REMEDY,
    switch_for_torch.REMEDY,
    xla_flags.REMEDY,
    one_thread.REMEDY,
    zero_memory.REMEDY,
    serial_launches.REMEDY,
)
