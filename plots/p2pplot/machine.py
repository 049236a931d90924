"""The machine as a vendor needs it: what each part is, its health, and which ones the findings
name. A run saved without some of this just has fewer columns."""

from __future__ import annotations

from collections.abc import Iterator

from . import colours, grid, page, words
from .chart import MARGIN, Chart, Picture, shorten, text_width
from .grid import Cell
from .run import Endpoint, Run
from .tables import Record

_OPEN_GPUS = 16  # longer tables start folded, but for the GPUs that a finding names
_MOST_CARDS = 16
_HOST_COLUMNS = {
    "Host": "host",
    "Board": "board",
    "BIOS": "bios",
    "Kernel": "kernel",
    "CPU": "cpu",
    "Driver": "driver",
}
_IDENTITY_COLUMNS = {
    "Model": "name",
    "Serial": "serial",
    "Module": "module_id",
    "Part number": "part_number",
    "VBIOS": "vbios",
    "PCI address": "pci",
    "UUID": "uuid",
}
_HEALTH_COLUMNS = {
    "ECC": "ecc",
    "ECC uncorrected": "ecc_uncorrected",
    "ECC corrected": "ecc_corrected",
    "Remap pending": "remap_pending",
    "Remap failed": "remap_failed",
    "Recovery action": "recovery",
    "Reset required": "reset_required",
    "Fabric": "fabric",
    "NVLink errors": "nvlink_errors",
    "NVLink retries": "nvlink_retries",
    "PCIe replays": "pcie_replays",
}
_LIFETIME_COLUMNS = {
    "Uncorrected, lifetime": "ecc_uncorrected_lifetime",
    "Remapped, uncorrected": "remapped_rows_uncorrected",
    "Remapped, corrected": "remapped_rows_corrected",
    "Retired pages": "retired_pages",
}
_LINK_LOOKS = {
    "up": colours.SKY,
    "down": colours.INK,
    "dropped": colours.ALARM,
    "errors": colours.ORANGE,
    "?": colours.FAINT,
}


def _reading(record: Record, column: str) -> str:
    """As "0", or "0 → 12" if it changed during the run."""
    readings = (record.text(column + when) for when in ("", "_before", "_after"))
    return " → ".join(dict.fromkeys(filter(None, readings)))


def _link_errors(link: Record) -> dict[str, str]:
    """The counters that are not zero."""
    names = (column.removesuffix("_before") for column in link if column.endswith("_before"))
    counters = (name for name in names if name != "state" and not name.endswith("_ber"))
    return {
        name: _reading(link, name) for name in counters if _reading(link, name) not in ("", "0")
    }


def _link_state(link: Record) -> str:
    """One of _LINK_LOOKS."""
    states = link["state_before"], link["state_after"]
    if "down" in states:
        return "dropped" if states[0] == "up" else "down"
    if any("→" in reading for reading in _link_errors(link).values()):
        return "errors"
    return "up" if "up" in states else "?"


def link_trouble(run: Run, gpu: Endpoint) -> str:
    """As "links 4, 5 down; errors on link 7"."""
    links = run.nvlinks.get(gpu, [])
    phrases = []
    for state, phrase in (
        ("dropped", "{} dropped"),
        ("down", "{} down"),
        ("errors", "errors on {}"),
    ):
        if numbers := [link["link"] for link in links if _link_state(link) == state]:
            phrases.append(phrase.format(f"link{'s' * (len(numbers) > 1)} {', '.join(numbers)}"))
    return "; ".join(phrases)


def _xids(run: Run, gpu: Endpoint) -> str:
    return "; ".join(
        f"{xid['xid']} ({xid.text('meaning')}), {xid['count']}×" for xid in run.xids.get(gpu, [])
    )


def _identity(run: Run, gpu: Endpoint) -> dict[str, str]:
    return {name: run.about(gpu, column) for name, column in _IDENTITY_COLUMNS.items()}


def _place(run: Run, gpu: Endpoint) -> dict[str, str]:
    device = run.devices[gpu]
    active, total = run.whole(gpu, "nvlinks_active"), run.whole(gpu, "nvlinks_total")
    memory, bar1 = device.number("total_bytes"), device.number("bar1_bytes")
    return {
        "State": ": ".join(filter(None, (device["state"], device.text("reason")))),
        "NUMA": run.whole(gpu, "numa_node"),
        "Host link": run.host_link(gpu),
        "NVLinks up": f"{active} of {total}" if active and total not in ("", "0") else "",
        "Look at": link_trouble(run, gpu),
        "Memory": words.size(memory) if memory else "",
        "BAR1": words.size(bar1) if bar1 else "",
    }


def _health(run: Run, gpu: Endpoint) -> dict[str, str]:
    device = run.devices[gpu]
    xids = _xids(run, gpu) or ("none" if device.flag("xids_watched") else "")
    return {name: _reading(device, column) for name, column in _HEALTH_COLUMNS.items()} | {
        "Xids": xids
    }


def _link_rows(run: Run, gpu: Endpoint) -> Iterator[dict[str, str]]:
    for link in run.nvlinks.get(gpu, []):
        if _link_state(link) in ("down", "dropped", "errors"):
            far = (
                link["remote"],
                link["remote_pci"],
                link["remote_link"] and f"link {link['remote_link']}",
            )
            yield {
                "GPU": gpu.label,
                "Link": link["link"],
                "State": _reading(link, "state"),
                "Far end": " ".join(filter(None, far)),
                "Counters": ", ".join(
                    f"{name.replace('_', ' ')} {reading}"
                    for name, reading in _link_errors(link).items()
                ),
                "Bit error rate": _reading(link, "effective_ber"),
            }


def _port_row(port: Record) -> dict[str, str]:
    readings = {
        "State": "state",
        "Line rate, GB/s": "gbs",
        "Errors": "errors",
        "Link downs": "link_downs",
    }
    link = f"Gen{port['pcie_gen']} x{port['pcie_width']}" if port["pcie_gen"] else ""
    return (
        {"Host": port.text("host"), "Port": port.text("port"), "Kind": port["link_layer"]}
        | {name: _reading(port, column) for name, column in readings.items()}
        | {"PCI address": port["pci"], "PCIe link": link, "Nearest GPU": port["nearest_gpu"]}
    )


def parts(run: Run) -> str:
    """A card for each GPU that a finding names, with all that a return needs."""
    cards = []
    for gpu, severity in list(run.named_gpus.items())[:_MOST_CARDS]:
        host = next((h for h in run.hosts if h.text("host") == run.about(gpu, "host")), Record())
        named = (f for f in run.findings if f["severity"] != "info" and gpu in run.named_by(f))
        about = {"Findings": ", ".join(f"{f['kind']} on {f['subject']}" for f in named)}
        place = {name: host.text(c) for name, c in _HOST_COLUMNS.items()} | _place(run, gpu)
        lifetime = {name: run.about(gpu, column) for name, column in _LIFETIME_COLUMNS.items()}
        columns = about | _identity(run, gpu), place, _health(run, gpu) | lifetime
        cards.append(page.card(severity, gpu.label, *columns))
    more = len(run.named_gpus) - len(cards)
    return "".join(cards) + page.paragraph(f"The tables below mark {more} more." if more else "")


def tables(run: Run) -> str:
    gpus = run.in_order(run.devices)

    def table(heading: str, rows: list[tuple[Endpoint, dict[str, str]]]) -> str:
        if not any(text for _, row in rows for text in row.values()):
            return ""
        lines = [({"GPU": gpu.label} | row, run.named_gpus.get(gpu, "")) for gpu, row in rows]
        if len(lines) <= _OPEN_GPUS:
            return page.subheading(heading) + page.marked_table(lines)
        named = page.marked_table([line for line in lines if line[1]])
        everything = page.folded(f"All {len(lines):,}", page.marked_table(lines))
        return page.subheading(heading) + named + everything

    ports = [(_port_row(port), run.named_port(port)) for port in run.ports]
    named_ports = page.marked_table([line for line in ports if line[1]])
    hosts = [{name: host.text(c) for name, c in _HOST_COLUMNS.items()} for host in run.hosts]
    cuda = {"CUDA driver": run.facts["cuda_driver"], "CUDA runtime": run.facts["cuda_runtime"]}
    return (
        (page.facts(hosts[0] | cuda) if len(hosts) == 1 else page.facts(cuda))
        + page.folded(words.count(len(hosts), "host"), page.table(hosts) if len(hosts) > 1 else "")
        + table("GPUs", [(gpu, _identity(run, gpu)) for gpu in gpus])
        + table("State and links", [(gpu, _place(run, gpu)) for gpu in gpus])
        + table("Health, before → after the run", [(gpu, _health(run, gpu)) for gpu in gpus])
        + table(
            "NVLinks that were down or counted errors",
            [(gpu, row) for gpu in gpus for row in _link_rows(run, gpu)],
        )
        + (page.subheading("Network ports") + named_ports if named_ports else "")
        + page.folded(words.count(len(ports), "network port"), page.marked_table(ports))
    )


def draw_nvlinks(run: Run) -> Picture:
    """A line for each GPU, and a column for each link as nvidia-smi numbers them."""
    gpus = [gpu for gpu in run.in_order(run.nvlinks) if gpu.host in run.drawn_hosts]
    cells = {}
    for line, gpu in enumerate(gpus):
        outline = colours.NAMED.get(run.named_gpus.get(gpu, ""), "")
        for link in run.nvlinks[gpu]:
            state = _link_state(link)
            cell = Cell(
                link["link"], _LINK_LOOKS[state], outline="" if state in ("up", "?") else outline
            )
            cells[line, min(int(link.number("link") or 0), 63)] = cell
    columns = 1 + max(column for _, column in cells)
    names = [shorten(gpu.label, 160) for gpu in gpus]
    left, pitch = MARGIN + max(map(text_width, names)) + 6, 15
    chart = Chart("NVLinks", run.caption, run.mark, left + columns * 20 + MARGIN)
    axes = chart.axes(left, columns * 20, len(gpus) * pitch)
    grid.draw(axes, cells, len(gpus), columns, 8)
    axes.set_axis_off()
    for line, (gpu, name) in enumerate(zip(gpus, names)):
        grid.label(axes, (line, -0.75), name, 8, "right", run.named_gpus.get(gpu, ""))
    chart.y += len(gpus) * pitch + 6
    meanings = {
        "dropped": "dropped during the run",
        "errors": "counted errors during the run",
        "?": "unknown",
    }
    fills = {cell.fill for cell in cells.values()}
    chart.legend(
        (fill, meanings.get(state, state)) for state, fill in _LINK_LOOKS.items() if fill in fills
    )
    if any(cell.outline for cell in cells.values()):
        chart.note("A frame means that a finding names the GPU.")
    return chart.finish("nvlinks")
