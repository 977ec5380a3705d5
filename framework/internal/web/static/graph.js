// The topology as a graph. It is laid out again only when its shape or the room changes, so it stays still while figures move.
import dagre from './third_party/dagre/dagre.esm.js';
import { Card, html, link, useLayoutEffect, useMemo, useRef, useWidth } from './ui.js';
import { between, bytes, count, plural, rate, time } from './format.js';
import { holdsTime, trouble } from './findings.js';

const box = { width: 164, height: 66 };
const label = { width: 60, height: 33 };
const longestName = 16;
// Below this scale text is hard to read, so the graph scrolls instead.
const smallestScale = 0.72;

function layOut(view, rankdir) {
  const g = new dagre.graphlib.Graph({ multigraph: true });
  g.setGraph({ rankdir, nodesep: 16, edgesep: 12, ranksep: rankdir === 'LR' ? 44 : 34, marginx: 6, marginy: 6 });
  for (const c of view.components) g.setNode(c.name, { ...box });
  for (const e of view.edges) g.setEdge(e.from, e.to, { ...label, labelpos: 'c' }, e.name);
  dagre.layout(g);
  for (const e of g.edges()) if (e.v === e.w) g.edge(e).points = loop(g.node(e.v), g.edge(e));
  return g;
}

// fit goes from left to right if that can be read without scrolling sideways, and otherwise takes the narrower way.
function fit(view, room) {
  const [across, down] = [layOut(view, 'LR'), layOut(view, 'TB')];
  const g = across.graph().width * smallestScale <= room || across.graph().width < down.graph().width ? across : down;
  return { g, scale: Math.min(1, Math.max(smallestScale, room / g.graph().width)) };
}

function curve([first, ...rest]) {
  const bends = rest.slice(0, -1).map((p, i) => {
    const next = rest[i + 1], to = i === rest.length - 2 ? next : { x: (p.x + next.x) / 2, y: (p.y + next.y) / 2 };
    return `Q${p.x},${p.y} ${to.x},${to.y}`;
  });
  return `M${first.x},${first.y}${bends.join('')}`;
}

// Dagre leaves room for the label of an edge from a component to itself, and gives no usable line.
function loop(node, to) {
  const [dx, dy] = [to.x - node.x, to.y - node.y], upright = Math.abs(dy) > Math.abs(dx);
  const edge = upright ? node.y + Math.sign(dy) * box.height / 2 : node.x + Math.sign(dx) * box.width / 2;
  const far = upright ? to.y : to.x;
  return [[-20, edge], [-30, far], [30, far], [20, edge]].map(([aside, out]) => (upright ? { x: node.x + aside, y: out } : { x: out, y: node.y + aside }));
}

export function Graph({ view, now, chosen }) {
  const pane = useRef(), room = useWidth(pane);
  const shape = JSON.stringify([view.components.map((c) => c.name), view.edges.map((e) => e.name)]);
  const { g, scale } = useMemo(() => fit(view, room), [shape, room]);
  const { width, height } = g.graph();
  const focus = [chosen, view.findings[0]?.component, view.bottleneck, view.components[0].name].find((name) => name && g.hasNode(name));
  useLayoutEffect(() => {
    const { x, y } = g.node(focus), p = pane.current;
    p.scrollTo(x * scale - p.clientWidth / 2, y * scale - p.clientHeight / 2);
  }, [g, focus]);
  return html`
    <${Card} id="graph" title="Graph" aside=${html`<span class="note">Edges show tuples a second and unread bytes. Choose a component for its tasks.</span>`}>
      <div class="pane" ref=${pane}>
        <svg width=${width * scale} height=${height * scale} viewBox="0 0 ${width} ${height}">
          <marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="9" markerHeight="9" markerUnits="userSpaceOnUse" orient="auto"><path d="M0,0L8,4L0,8z" /></marker>
          ${view.edges.map((e) => html`<${Wire} edge=${e} at=${g.edge(e.from, e.to, e.name)} />`)}
          ${view.edges.map((e) => html`<${Label} edge=${e} at=${g.edge(e.from, e.to, e.name)} tuples=${now?.edges[e.name]} />`)}
          ${view.components.map((c) => html`<${Node} view=${view} component=${c} at=${g.node(c.name)} now=${now?.components[c.name]} chosen=${c.name === chosen} />`)}
        </svg>
      </div>
      ${view.holdsTime && html`<${Laggard} view=${view} ...${view.holdsTime} />`}
    <//>`;
}

const Wire = ({ edge, at }) => html`
  <path class="wire ${edge.full ? 'full' : ''} ${edge.feedback ? 'feedback' : ''}" d=${curve(at.points)} marker-end="url(#arrow)" />`;

const Label = ({ edge, at, tuples }) => html`
  <g class="edge ${edge.full ? 'full' : ''}">
    <title>${edge.name}: ${edge.grouping} grouping, ${plural(edge.tuples, 'tuple')} so far${edge.full && '. It is full, and holds the spouts.'}</title>
    <rect ...${label} x=${at.x - label.width / 2} y=${at.y - label.height / 2} rx="6" />
    <text x=${at.x} y=${at.y - 3}>${rate(tuples)}</text>
    <text x=${at.x} y=${at.y + 11} class="backlog">${bytes(edge.backlog)}</text>
  </g>`;

function Node({ view, component: c, at, now, chosen }) {
  const wrong = trouble(view, c), half = longestName / 2;
  const name = c.name.length > longestName ? `${c.name.slice(0, half)}…${c.name.slice(1 - half)}` : c.name;
  const usual = c.lag > 0 ? `lag ${count(c.lag)}` : c.stateBytes > 0 ? `state ${bytes(c.stateBytes)}` : c.kind;
  return html`
    <a href=${chosen ? link(view.name) : link(view.name, c.name)} class="node ${wrong?.tone ?? ''} ${chosen ? 'chosen' : ''}" data-name=${c.name}>
      <g transform="translate(${at.x - box.width / 2},${at.y - box.height / 2})">
        <title>${[c.name, ...c.chained ?? []].join(' → ')}</title>
        <rect ...${box} rx=${c.kind === 'bolt' ? 6 : 16} />
        <text x="11" y="21" class="name">${name}</text>
        <text x="11" y="39">${rate(now?.in)} · ${plural(c.tasks.length, 'task')}</text>
        <text x="11" y="56" class="remark">${wrong?.text ?? usual}</text>
      </g>
    </a>`;
}

function Laggard({ view, component, task, topic, partition, watermark, ahead }) {
  const where = topic ? `partition ${partition} of ${topic}` : `task ${task}`;
  const behind = watermark && Date.parse(ahead) > Date.parse(watermark) ? `, ${between(watermark, ahead)} behind the furthest` : '';
  return html`
    <p class="note" id="laggard">
      ${holdsTime(view) ? 'Event time waits for' : 'The slowest input in event time is'} <b>${where}</b> in <a href=${link(view.name, component)}>${component}</a>,
      which ${watermark ? `is at ${time(watermark)}${behind}` : 'has had no tuple yet'}.
    </p>`;
}
