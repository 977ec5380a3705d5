// The last minutes, of the whole topology or of one component.
import { Card, html, link, useEffect, useRef, useWidth } from './ui.js';
import { bytes, count, duration, rate } from './format.js';

// overall adds a sample up: what the spouts and sources take in, all that waits, and the longest delay.
export function overall(view, sample) {
  const readings = (chosen) => view.components.filter(chosen).map((c) => sample.components[c.name]).filter(Boolean);
  const all = readings(() => true), sum = (some, field) => some.reduce((total, r) => total + r[field], 0);
  const delays = all.map((r) => r.delay).filter(Boolean);
  return {
    in: sum(readings((c) => c.kind !== 'bolt'), 'in'),
    lag: sum(all, 'lag'),
    backlog: sum(all, 'backlog'),
    delay: delays.length ? Math.max(...delays) : null,
  };
}

// Each is [field, title, how to write a value, the least top of its axis].
const charts = [['in', 'Throughput', rate, 4], ['delay', 'Delay', duration, 0.02], ['lag', 'Lag, records', count, 4], ['backlog', 'Backlog', bytes, 1024]];

export function Charts({ view, samples, component }) {
  const readings = samples.map((s) => (component ? s.components[component.name] : overall(view, s)));
  const times = samples.map((s) => s.at / 1000);
  return html`
    <${Card} id="charts" title=${component ? `Last minutes of ${component.name}` : 'Last minutes'}
      aside=${component && html`<a href=${link(view.name)}>Whole topology</a>`}>
      <div class="charts">
        ${charts.map(([field, title, write, least]) => html`
          <${Chart} title=${title} write=${write} least=${least} data=${[times, readings.map((r) => r?.[field] ?? null)]} />`)}
      </div>
    <//>`;
}

const height = 120;
const powersOfTwo = Array.from({ length: 50 }, (_, i) => 2 ** i);
// A canvas takes no CSS variables, so they are read at each drawing. That also follows a change between light and dark.
const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);
const clock = (seconds) => new Date(seconds * 1000).toISOString().slice(11, 19);

function Chart({ title, write, least, data }) {
  const holder = useRef(), reading = useRef(), plot = useRef(), width = useWidth(holder);
  useEffect(() => {
    const axis = { stroke: colour('--muted'), font: '11px system-ui, sans-serif', ticks: { show: false }, grid: { stroke: colour('--line'), width: 1 } };
    function read(u) {
      const { idx } = u.cursor, [times, values] = u.data;
      reading.current.textContent = times[idx] ? `${write(values[idx])} at ${clock(times[idx])} UTC` : write(values.at(-1));
    }
    plot.current = new uPlot({
      width, height, padding: [8, 14, 0, 0], legend: { show: false },
      cursor: { y: false, drag: { x: false }, sync: { key: 'charts' } },
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), 'Etc/UTC'),
      scales: {
        x: { range: (_, from, to) => (to ? [Math.min(from, to - 60), to] : [null, null]) },
        y: { range: (_, __, top) => [0, Math.max(least, top * 1.15)] },
      },
      axes: [
        { ...axis, size: 22, space: 70, grid: { show: false }, values: (_, ticks, __, ___, step) => ticks.map((t) => clock(t).slice(0, step < 60 ? 8 : 5)) },
        { ...axis, size: 58, space: 26, ...(write === bytes && { incrs: powersOfTwo }), values: (_, ticks) => ticks.map(write) },
      ],
      series: [{}, { stroke: colour('--info'), fill: colour('--area'), width: 1.5, points: { show: false } }],
      hooks: { setCursor: [read], setData: [read] },
    }, data, holder.current);
    return () => plot.current.destroy();
  }, []);
  useEffect(() => plot.current.setSize({ width, height }), [width]);
  useEffect(() => plot.current.setData(data));
  return html`<figure><figcaption>${title}<b ref=${reading} /></figcaption><div ref=${holder} /></figure>`;
}
