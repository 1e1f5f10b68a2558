"""Draws each workload's ratio to tf.data as an SVG."""

from xml.sax.saxutils import escape

from report import Figures, against_tfdata

_WIDTH, _TOP, _ROW, _BAR = 720, 62, 30, 18
_LEFT, _RIGHT = 176, 150
# Mid tones that read on white and on black: a page's theme need not be the one that an image sees.
_INK, _ACCENT = "#768390", "#2f81f7"


def svg(figures: Figures) -> str:
    workloads = against_tfdata(figures["workloads"])
    ratios = {name: each["ratios"]["vs tf.data"]["median"] for name, each in workloads.items()}
    unit = (_WIDTH - _LEFT - _RIGHT) / max(1, *ratios.values())
    parity, bottom = _LEFT + unit, _TOP + _ROW * len(ratios)
    machine, title = (
        figures["machine"],
        "Treadle's speed as a multiple of the best tf.data pipeline's",
    )
    conditions = (
        f"From files to tensors on {machine['cores']} cores; "
        f"the median of {figures['settings']['pairs']} alternated runs"
    )
    parts = [
        f"<title>{title}</title>",
        _text(16, 24, title, 'font-size="16" font-weight="600"'),
        _text(16, 43, conditions, 'font-size="12"'),
    ]
    for row, name in enumerate(sorted(ratios, key=lambda name: -ratios[name])):
        rate = workloads[name]["sides"]["Treadle"]["records_per_second"]
        parts += _bar(_TOP + _ROW * row, name, ratios[name], unit, rate)
    parts += [
        f'<path d="M{parity:.1f} {_TOP - 6}V{bottom}" stroke="{_INK}" stroke-dasharray="3 3"/>',
        _text(parity, bottom + 15, "tf.data", 'font-size="12" text-anchor="middle"'),
    ]
    size = f'width="{_WIDTH}" height="{bottom + 26}" viewBox="0 0 {_WIDTH} {bottom + 26}"'
    font = 'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="14"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {font} fill="{_INK}">'
    return "\n".join([start, *parts, "</svg>\n"])


def _bar(top: int, name: str, ratio: float, unit: float, rate: float) -> list[str]:
    baseline, length = top + _BAR - 4, ratio * unit
    label = f"{ratio:.{0 if ratio >= 10 else 1}f}\N{MULTIPLICATION SIGN}"
    speed = f"{rate / 1e6:.1f}M" if rate >= 1e6 else f"{rate / 1e3:.0f}k"
    end, fill = _LEFT + max(length, unit), f'fill="{_ACCENT}"'
    return [
        _text(_LEFT - 10, baseline, name, 'text-anchor="end"'),
        f'<rect x="{_LEFT}" y="{top}" width="{length:.1f}" height="{_BAR}" rx="3" {fill}/>',
        _text(end + 8, baseline, label, f'font-weight="700" {fill}'),
        _text(end + 50, baseline, f"{speed} rows/s", 'font-size="12"'),
    ]


def _text(x: float, y: float, content: str, attributes: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(content)}</text>'
