import { safeLine } from "../output/safe.js";

export type Point = [step: number, loss: number];

export interface Chart {
  title: string;
  subtitle: string;
  /** The label of the loss axis. */
  measure: string;
  training: Point[];
  heldOut: Point[];
}

const [WIDTH, HEIGHT] = [800, 460];
const [LEFT, RIGHT, TOP, BOTTOM] = [76, WIDTH - 32, 100, HEIGHT - 60];
/** Blue and orange, which stay apart for colour-blind readers. The held-out line is dashed as well. */
const [BLUE, ORANGE, GREY] = ["#0072b2", "#c85200", "#555"];
const MAX_POINTS = 500;

/** Text that stays text in XML, which cannot hold every character even escaped. */
function escaped(text: string, most = Infinity): string {
  const characters = [...safeLine(text)];
  const short = characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : characters.join("");
  return short
    .replace(/[\p{Surrogate}\ufffe\uffff]/gu, "\ufffd")
    .replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);
}

const label = (x: number, y: number, text: string, attributes = ""): string =>
  `<text x="${x}" y="${y}" ${attributes}>${text}</text>`;

/** The distance between about five round ticks from 0 to `most`. */
function tickOf(most: number): number {
  const power = 10 ** Math.floor(Math.log10(most / 6));
  return power * ([1, 2, 5].find((factor) => most / (factor * power) <= 6) ?? 10);
}

const multiples = (tick: number, most: number): number[] =>
  Array.from({ length: Math.floor(most / tick + 1e-9) + 1 }, (_, i) => Number((i * tick).toPrecision(12)));

/** Means of `size` neighbours, so that a long run makes a small file and a line that can be read. */
function thin(points: Point[], size: number): Point[] {
  return Array.from({ length: Math.ceil(points.length / size) }, (_, i) => {
    const group = points.slice(i * size, (i + 1) * size);
    return group.reduce<Point>(([x, y], [step, loss]) => [x + step / group.length, y + loss / group.length], [0, 0]);
  });
}

/** A self-contained SVG of loss against step. Both axes begin at 0. */
export function drawChart({ title, subtitle, measure, training, heldOut }: Chart): string {
  const given = [
    { name: "Training", colour: BLUE, dash: "none", all: training },
    { name: "Held-out", colour: ORANGE, dash: "6 4", all: heldOut },
  ];
  const series = given.flatMap(({ all, ...style }) => {
    const [size, last] = [Math.ceil(all.length / MAX_POINTS), all.at(-1)];
    return last ? [{ ...style, size, last, points: thin(all, size) }] : [];
  });
  const steps = Math.max(1, ...series.map(({ last }) => last[0]));
  const highest = Math.max(0, ...series.flatMap(({ points }) => points.map(([, loss]) => loss))) || 1;
  const lossTick = tickOf(highest);
  const ceiling = Math.ceil(highest / lossTick) * lossTick;
  const x = (step: number): number => Number((LEFT + (step / steps) * (RIGHT - LEFT)).toFixed(1));
  const y = (loss: number): number => Number((BOTTOM - (loss / ceiling) * (BOTTOM - TOP)).toFixed(1));

  const lines = series.flatMap(({ name, colour, dash, size, last, points }, i) => {
    const stroke = `fill="none" stroke="${colour}" stroke-width="2" stroke-dasharray="${dash}" stroke-linejoin="round"`;
    const dots = points.length <= 30 ? points : [];
    const key = `${name}${size > 1 ? ` (means of ${size})` : ""}, last ${Number(last[1].toPrecision(3))}`;
    return [
      `<polyline points="${points.map(([step, loss]) => `${x(step)},${y(loss)}`).join(" ")}" ${stroke}/>`,
      ...dots.map(([step, loss]) => `<circle cx="${x(step)}" cy="${y(loss)}" r="3" fill="${colour}"/>`),
      `<path d="M${LEFT + 330 * i} 78h28" ${stroke}/>`,
      label(LEFT + 330 * i + 36, 82, key),
    ];
  });
  const parts = [
    `<title>${escaped(title)}</title>`,
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    label(LEFT, 30, escaped(title, 66), 'font-size="17" font-weight="bold"'),
    label(LEFT, 52, escaped(subtitle, 96), `fill="${GREY}"`),
    ...multiples(lossTick, ceiling).flatMap((loss) => [
      `<path d="M${LEFT} ${y(loss)}H${RIGHT}" stroke="#e4e4e4"/>`,
      label(LEFT - 8, y(loss) + 4, String(loss), `text-anchor="end" fill="${GREY}"`),
    ]),
    ...multiples(Math.max(1, tickOf(steps)), steps).flatMap((step) => [
      `<path d="M${x(step)} ${BOTTOM}v5" stroke="${GREY}"/>`,
      label(x(step), BOTTOM + 20, step.toLocaleString("en-US"), `text-anchor="middle" fill="${GREY}"`),
    ]),
    `<path d="M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}" fill="none" stroke="${GREY}"/>`,
    label((LEFT + RIGHT) / 2, HEIGHT - 16, "Step", 'text-anchor="middle"'),
    label(-(TOP + BOTTOM) / 2, 24, escaped(measure), 'text-anchor="middle" transform="rotate(-90)"'),
    ...lines,
  ];
  const size = `width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}"`;
  const font = 'font-family="sans-serif" font-size="13" fill="#111"';
  return `<svg xmlns="http://www.w3.org/2000/svg" role="img" ${size} ${font}>\n${parts.join("\n")}\n</svg>\n`;
}
