"""Files that people take for traces, but that cannot be replayed: what each is, and what to do instead."""

import re

_PROFILE = "record with the PyTorch profiler instead"
_TAR = re.compile(r"(?s)\A.{100,256}\0ustar[\0 ]")
# Each kind has patterns that must all be in the start of the file.
_KINDS = (
    ((_TAR.pattern,), "is a tar archive; unpack it, and name the folder"),
    (
        (r"\A\s*\{", r'"schema"\s*:', r'"nodes"\s*:'),
        "is a PyTorch execution trace, which holds no times; give the profiler's trace of the same run, or join the "
        "two with chakra_trace_link and chakra_converter",
    ),
    (
        (r"<algo\b[^<>]*\b(ngpus|nchunksperloop)\s*=",),
        "is an MSCCL algorithm, which holds no sizes or times; convert it to Chakra for one buffer size, or write its "
        "sends and receives as a CSV trace",
    ),
    (
        (r"\A\s*[{\ufffd]", r"entries|pg_status", r"profiling_name|collective_seq_id|last_enqueued_collective"),
        f"is a flight-recorder dump, which keeps only a job's last collectives and no compute; {_PROFILE}, or log "
        "with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,COLL",
    ),
    (
        (r"\A\s*[{\[]", r'"workload_graph"\s*:|"(dataDeps|data_deps)"\s*:'),
        "is a Chakra trace written out as JSON; give the .et files that it was made from",
    ),
    (
        (r"\A\s*\[\s*\{", r'"ph"\s*:'),
        "is a bare list of Chrome trace events, which names no rank; give the file that torch.profiler exports",
    ),
    (
        (r"\Aversion https://git-lfs\.",),
        "is only Git LFS's pointer to a file; fetch that with git lfs pull",
    ),
    ((r"\ANVIDIA Tegra Profiler Report",), f"is an Nsight Systems report; {_PROFILE}"),
)


def is_archive(head: str) -> bool:
    """The text of its files shows in it, but it is none of them."""
    return bool(_TAR.match(head))


def name_foreign(head: str) -> str | None:
    return next((verdict for patterns, verdict in _KINDS if all(re.search(each, head) for each in patterns)), None)
