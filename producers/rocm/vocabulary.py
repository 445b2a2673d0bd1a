"""What each version of the profilers calls things, brought to the names of ROCm Compute Profiler 3."""

import re

KERNEL, DISPATCH, GPU, START, END = "Kernel_Name", "Dispatch_ID", "GPU_ID", "Start_Timestamp", "End_Timestamp"
PROCESS, COUNTER, VALUE = "PID", "Counter_Name", "Counter_Value"
DISPATCH_COLUMNS = (KERNEL, DISPATCH, GPU, START, END)
# The running total of a level counter. It means something else in each of these files, which hold a pass each.
LEVEL_TOTAL = "SQ_ACCUM_PREV_HIRES"
LEVELS = ("SQ_IFETCH_LEVEL", "SQ_INST_LEVEL_LDS", "SQ_INST_LEVEL_SMEM", "SQ_INST_LEVEL_VMEM", "SQ_LEVEL_WAVES")

# Other spellings, that of Omniperf 1 first. Case is ignored.
SPELLINGS = {
    KERNEL: ("KernelName",),
    DISPATCH: ("Index",),
    GPU: ("gpu-id", "Agent_Id"),
    START: ("BeginNs",),
    END: ("EndNs",),
    PROCESS: ("Process_Id",),
    COUNTER: (),
    VALUE: (),
}
LAUNCH_SIZES = {
    "Grid_Size": ("grd",),
    "Workgroup_Size": ("wgr",),
    "LDS_Per_Workgroup": ("lds", "LDS_Block_Size", "Group_Segment_Size"),
    "Scratch_Per_Workitem": ("scr", "Scratch_Size", "Private_Segment_Size"),
    "Arch_VGPR": ("vgpr", "VGPR_Count"),
    "Accum_VGPR": ("Accum_VGPR_Count",),
    "SGPR": ("SGPR_Count",),
    "Wave_Size": (),
}
_COLUMNS = {old.lower(): name for name, olds in (SPELLINGS | LAUNCH_SIZES).items() for old in (name, *olds)}
_COLUMNS |= {f"{level}_accum".lower(): f"{level}/{LEVEL_TOTAL}" for level in LEVELS}
# Formulas spell these in capitals, but for a reduction at the end. Derived ones, such as FetchSize, stay as written.
_HARDWARE_COUNTER = re.compile(
    r"((?:CP[CF]|GRBM|SPI|SQC?|T[AD]|TC[ACP])_.*?)(_(?:sum|avr|min|max))?", re.IGNORECASE | re.ASCII
)
# Addresses, ids and host-side times. Joining the passes numbers their copies.
_BOOKKEEPING = re.compile(
    r"(obj|sig|fbar|pid|tid|queue[-_](id|index)|correlation_id|kernel_id|xcc_index|dispatchns|completens)(_\d+)?"
    r"|wave_size_\d+|(unnamed: \d+)?",
    re.IGNORECASE,
)

SYSTEM_FIELDS = {
    "host_name": "hostname", "date": "timestamp", "gpu_soc": "gpu_arch", "name": "gpu_model",
    "host_rocmver": "rocm_version", "host_cpu": "cpu_model", "host_distro": "linux_distro",
    "host_kernel": "linux_kernel_version", "sclk": "max_sclk", "mclk": "max_mclk", "numCU": "cu_per_gpu",
    "maxWavesPerCU": "max_waves_per_cu", "numSQC": "sqc_per_gpu", "L2Banks": "total_l2_chan",
    "LDSBanks": "lds_banks_per_cu", "hbmBW": "hbm_bw", "waveSize": "wave_size", "numSE": "se_per_gpu",
    "numSIMD": "simd_per_cu", "maxWorkgroupSize": "workgroup_max_size", "L1": "gpu_l1", "L2": "gpu_l2",
    "num_memory_channels": "num_hbm_channels",
}  # fmt: skip
# The columns of rocprofv3's agent_info.csv that sysinfo.csv would have had.
AGENT_FIELDS = {
    "Name": "gpu_arch", "Product_Name": "gpu_model", "Cu_Count": "cu_per_gpu", "Num_Xcc": "num_xcd",
    "Max_Waves_Per_Cu": "max_waves_per_cu", "Wave_Front_Size": "wave_size", "Max_Engine_Clk_Fcompute": "max_sclk",
    "Simd_Per_Cu": "simd_per_cu", "Num_Shader_Banks": "se_per_gpu", "Workgroup_Max_Size": "workgroup_max_size",
}  # fmt: skip


def column_name(written: str) -> str:
    name = written.strip()
    if counter := _HARDWARE_COUNTER.fullmatch(name):
        name = counter[1].upper() + (counter[2] or "").lower()
    return _COLUMNS.get(name.lower()) or name.replace("TCC_EA0_", "TCC_EA_")


def is_measurement(name: str) -> bool:
    """Whether this column of a row per dispatch is a counter or a launch size."""
    return name not in DISPATCH_COLUMNS and not _BOOKKEEPING.fullmatch(name)
