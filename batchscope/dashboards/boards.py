"""The Grafana dashboards. Each reads one server, as Graphite and Elasticsearch can spell a cluster differently."""

from batchscope.dashboards.panels import Column, Json, Site
from batchscope.dashboards.views import ENDED_JOBS, ENDED_RUNS, JOB_HOURS, KERNELS, STATISTICS, WORKLOADS

JOB_COUNT = Column("Jobs", "count")
WASTED = Column("Wasted core-hours", "sum", "wasted_core_hours")
CORE_HOURS = Column("Core-hours", "sum", "core_hours")
OF_A_JOB = (
    Column("Cores", "max", "request_cpus"),
    Column("CPU efficiency", "avg", "cpu_efficiency", "percentunit"),
    Column("Memory requested", "max", "request_memory_bytes", "bytes"),
    Column("Peak memory", "max", "peak_memory_bytes", "bytes"),
)
PEAKS = {
    "Vector FLOPs": "valu_flops",
    "Matrix FLOPs (F16)": "mfma_flops_f16",
    "Vector units busy": "valu_utilization",
    "Matrix units busy": "mfma_utilization",
    "Active CUs": "active_cus",
    "L2 hit rate": "l2_cache_hit_rate",
    "Memory reads": "l2_fabric_read_bw",
    "Memory writes": "l2_fabric_write_bw",
}


def pool(site: Site) -> Json:
    graph, running = site.graphite, "~.jobs.totals.running.totals"
    panels = [
        graph("Jobs", "short", "aliasByNode(~.jobs.totals.{running,idle,held}.totals.count, -3)"),
        graph("Running jobs by group", "short", _top("~.jobs.experiments.*.totals.running.totals.count", -5)),
        graph(
            "Cores",
            "short",
            "alias(sumSeries(~.slots.*.Claimed.*.*.Cpus), 'claimed')",
            # A partitionable slot's total is what it has left, unless that is too little for any job.
            "alias(sumSeries(~.slots.*.{Unclaimed,Unusable}.Cpus, ~.slots.Partitionable.totals.Cpus), 'unclaimed')",
            stacked=True,
        ),
        graph(
            "Memory of running jobs",
            "bytes",
            f"alias({running}.memory_request_b, 'requested')",
            f"alias({running}.memory_usage_b, 'used')",
        ),
        graph("CPU efficiency of running jobs", "percent", f"alias({running}.efficiency, 'efficiency')"),
        graph("Held jobs by reason", "short", _top("~.jobs.totals.held.reasons.*.count", -2), stacked=True),
        graph("Schedds that answer", "bool_yes_no", "aliasByNode(~.schedds.*.up, -2)"),
        graph(
            "Daemons' duty cycle",
            "percentunit",
            "aliasByNode(~.{schedds,collectors,negotiators}.*.RecentDaemonCoreDutyCycle, -3, -2)",
        ),
    ]
    return site.dashboard("pool", "HTCondor pool", site.graphite_clusters(), panels)


def users(site: Site) -> Json:
    graphs = (
        ("Running jobs", "short", "running.totals.count"),
        ("Idle jobs", "short", "idle.totals.count"),
        ("Held jobs", "short", "held.totals.count"),
        ("Cores in use", "short", "running.totals.cpu_request"),
        ("CPU efficiency", "percent", "running.totals.efficiency"),
        ("Core time wasted by running jobs", "s", "running.totals.wastetime"),
        ("Memory requested", "bytes", "running.totals.memory_request_b"),
        ("Memory used", "bytes", "running.totals.memory_usage_b"),
    )
    panels = [site.graphite(title, unit, _top(f"~.jobs.users.$user.{leaf}", -4)) for title, unit, leaf in graphs]
    variables = [*site.graphite_clusters(), site.graphite_choice("user", "~.jobs.users.*")]
    return site.dashboard("users", "HTCondor users", variables, panels)


def efficiency(site: Site) -> Json:
    jobs = "cluster:$cluster AND user:$user"
    variables = [
        site.choice("cluster", ENDED_JOBS, "cluster", many=True),
        site.choice("user", ENDED_JOBS, "user", "cluster:$cluster", many=True),
    ]
    of_users = (
        Column("Of which thrown away", "sum", "badput_core_hours"),
        CORE_HOURS,
        JOB_COUNT,
        Column("Mean CPU efficiency", "avg", "cpu_efficiency", "percentunit"),
        Column("Mean memory efficiency", "avg", "memory_efficiency", "percentunit"),
        Column("Mean wait", "avg", "queue_wait_seconds", "s"),
    )
    used_cores = f"{jobs} AND wasted_core_hours:>0"
    panels = [
        site.table("Most wasteful users", ENDED_JOBS, jobs, ["user"], WASTED, *of_users, width=24),
        site.hourly(WASTED, ENDED_JOBS, jobs, "user"),
        site.hourly(Column("Ended jobs", "count"), ENDED_JOBS, jobs, "status"),
        site.table(
            "Most wasteful jobs", ENDED_JOBS, used_cores, ["cluster", "job", "user"], WASTED, *OF_A_JOB, width=24
        ),
    ]
    return site.dashboard("efficiency", "Efficiency", variables, panels, since="7d")


def usage(site: Site) -> Json:
    """A run counts when it ended. `batchscope usage` divides it among the periods that it overlaps."""
    runs = "in_totals:true AND cluster:$cluster"
    gpu_hours, energy = Column("GPU-hours", "sum", "gpu_hours"), Column("Energy", "sum", "energy_joules", "joule")
    wasted_gpus = Column("Wasted GPU-hours", "sum", "wasted_gpu_hours")
    of_gpus = Column("GPU efficiency", "avg", "gpu_efficiency", "percentunit"), gpu_hours
    totals = CORE_HOURS, WASTED, gpu_hours, wasted_gpus, energy, Column("Jobs", "sum", "jobs")
    idle_gpus = f"{runs} AND wasted_gpu_hours:>0"
    panels = [
        *(site.table(f"By {key}", ENDED_RUNS, runs, [key], *totals, width=24) for key in ("account", "user")),
        *(site.hourly(column, ENDED_RUNS, runs, "account") for column in (CORE_HOURS, gpu_hours, energy)),
        site.table("Jobs with idle GPUs", ENDED_RUNS, idle_gpus, ["job", "user"], wasted_gpus, *of_gpus),
    ]
    variables = [site.choice("cluster", ENDED_RUNS, "cluster", many=True)]
    return site.dashboard("usage", "Usage, GPUs and energy of ended runs", variables, panels, since="7d")


def slurm(site: Site) -> Json:
    # The same samples are in each level of a family.
    job = 'cluster:$cluster AND job:$job AND level:"cluster+job"'
    tasks = 'cluster:$cluster AND job:$job AND level:"cluster+instance+job+step+task"'
    queue = 'cluster:$cluster AND level:"account+cluster+partition+state+user"'
    variables = [
        site.choice("cluster", STATISTICS, "cluster", "family:(task OR queue)"),
        # Asked only when the dashboard opens, so that zooming in keeps the job.
        site.choice("job", JOB_HOURS, "job_number", "cluster:$cluster", order="highest") | {"refresh": 1},
    ]
    ended = "cluster:$cluster AND scheduler:slurm"
    panels = [
        site.minutes("Jobs by state", "short", "queue.jobs", queue, "state"),
        site.minutes("Allocated CPUs by user", "short", "queue.allocated_cpus", queue, "user"),
        site.minutes("Pending CPUs by partition", "short", "queue.pending_cpus", queue, "partition"),
        site.minutes("Nodes by state", "short", "sinfo.nodes", 'cluster:$cluster AND level:"cluster+state"', "state"),
        site.table("Largest ended jobs", ENDED_JOBS, ended, ["job", "user", "status"], CORE_HOURS, *OF_A_JOB, width=24),
        site.minutes("Job $job: busy cores by node", "short", "task.cpu_cores", tasks, "instance"),
        site.minutes("Job $job: memory by node", "bytes", "task.rss_bytes", tasks, "instance"),
        site.minutes("Job $job: reads", "binBps", "task.read_bytes", job, delta=True),
        site.minutes("Job $job: writes", "binBps", "task.write_bytes", job, delta=True),
    ]
    return site.dashboard("slurm", "Slurm jobs", variables, panels)


def hosts(site: Site) -> Json:
    graphs = (
        ("CPU used", "percent", "cpu_used_percent"),
        ("Load per CPU", "percent", "cpu_load_percent"),
        ("Memory used", "percent", "memory_used_percent"),
        ("System disk used", "percent", "system_disk_used_percent"),
        ("Network received", "binBps", "network_received_bytes_per_second"),
        ("Network sent", "binBps", "network_sent_bytes_per_second"),
        ("Disk reads", "binBps", "disk_read_bytes_per_second"),
        ("Disk writes", "binBps", "disk_write_bytes_per_second"),
    )
    stem = "~.stats.host.by_instance"
    panels = [site.graphite(title, unit, _top(f"{stem}.$group.$host.{leaf}.avg", -3)) for title, unit, leaf in graphs]
    gpus = (
        ("busy", "percent", "busy_percent"),
        ("memory", "bytes", "memory_used_bytes"),
        ("power", "watt", "power_watts"),
    )
    for title, unit, leaf in gpus:
        target = f"~.stats.host_gpu.by_gpu.$group.$host.*.*.{leaf}.avg"
        panels.append(site.graphite(f"GPU {title}", unit, _top(target, -3)))
    variables = [site.graphite_choice("group", f"{stem}.*"), site.graphite_choice("host", f"{stem}.$group.*")]
    return site.dashboard("hosts", "Hosts", [*site.graphite_clusters(), *variables], panels)


def gpu(site: Site) -> Json:
    chosen, baseline = "workload:$workload AND version:$version", "workload:$baseline AND version:$baseline_version"
    both = f"(({chosen}) OR ({baseline}))"
    variables = [
        site.choice("workload", WORKLOADS, "workload"),
        site.choice("version", WORKLOADS, "version", "workload:$workload", order="highest"),
        site.choice("baseline", WORKLOADS, "workload"),
        site.choice("baseline_version", WORKLOADS, "version", "workload:$baseline", order="lowest"),
        site.choice("kernel", KERNELS, "kernel_label", both, many=True),
    ]
    total, calls = Column("Total time", "sum", "total_ns", "ns"), Column("Calls", "sum", "count")
    per_call = Column("Time per call", "max", "mean_ns", "ns")
    share = Column("Share", "sum", "percent", "percent")
    sizes = Column("Dispatches", "sum", "dispatches"), Column("Kernels", "sum", "kernel_count")
    peaks = [Column(title, "max", f"percent_of_peak.{field}", "percent") for title, field in PEAKS.items()]
    sides = (("$workload@$version", chosen), ("baseline $baseline@$baseline_version", baseline))
    kernel, version = "kernel_label:$kernel", ["workload", "version"]
    panels = [
        site.table("Workload and baseline", WORKLOADS, both, [*version, "gpu_model"], total, *sizes, width=24),
        *(
            site.table(f"Top kernels: {name}", KERNELS, f"{side} AND {kernel}", ["kernel_label"], total, share, calls)
            for name, side in sides
        ),
        *(site.percent_bars(f"Speed-of-Light: {name}", WORKLOADS, side, "workload", *peaks) for name, side in sides),
        site.table(
            "Each kernel beside its baseline",
            KERNELS,
            f"{both} AND {kernel}",
            ["kernel_label", *version],
            total,
            per_call,
            calls,
            width=24,
        ),
    ]
    # Workloads never expire, so the range takes in every import.
    return {**site.dashboard("gpu", "GPU workloads", variables, panels, since="20y"), "timepicker": {"hidden": True}}


def _top(path: str, name_node: int) -> str:
    """The 20 highest series. One with no value in the range, such as a user who has left, takes no place."""
    return f"aliasByNode(highestAverage(removeEmptySeries({path}), 20), {name_node})"


ALL = {board.__name__: board for board in (pool, users, efficiency, usage, slurm, hosts, gpu)}
