// Charts. Each is drawn in a square of 100 and stretched to fit.

import { h, svg } from "./dom";

interface Axes {
  title: string;
  top: string;
  first: string;
  last: string;
}

function frame(axes: Axes, ...marks: SVGElement[]): HTMLElement {
  const attributes = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": axes.title };
  const plot = svg("svg", attributes, svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }), ...marks);
  return h("figure", "chart", h("span", "", axes.top), plot, h("footer", "", h("span", "", axes.first), axes.last));
}

/** The values are fractions of the height, and fill the last of `slots`. */
export function lineChart(axes: Axes, values: number[], slots: number): HTMLElement {
  const xOf = (index: number) => (slots - values.length + index) * 100 / (slots - 1);
  const points = values.map((value, index) => `${xOf(index)},${100 - 100 * Math.min(value, 1)}`).join(" ");
  return frame(
    axes,
    svg("polygon", { class: "area", points: `${xOf(0)},100 ${points} 100,100` }),
    svg("polyline", { class: "line", points }),
  );
}

export function barChart(axes: Axes, bars: { fraction: number; title: string }[]): HTMLElement {
  const pitch = 100 / bars.length;
  const marks = bars.map(({ fraction, title }, index) => {
    const shape = { x: (index + 0.15) * pitch, width: 0.7 * pitch, y: 100 - 100 * fraction, height: 100 * fraction };
    return svg("rect", { class: "bar", ...shape }, svg("title", "", title));
  });
  return frame(axes, ...marks);
}
