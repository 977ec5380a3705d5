// Components, one component's tasks, and tasks by runner.
import { Badge, Bar, Card, Note, Table, html, link, toneOf, useEffect } from './ui.js';
import { between, bytes, count, duration, plural, rate, time } from './format.js';
import { holdsTime, trouble } from './findings.js';

const stateOf = (totals) => (totals.stateEntries ? `${count(totals.stateEntries)} in ${bytes(totals.stateBytes)}` : '–');
const phaseOf = (task) => (task.failure ? 'failing' : task.phase);

export function Components({ view, now }) {
  const reading = (c) => now?.components[c.name];
  function condition(c) {
    const wrong = trouble(view, c);
    return wrong ? html`<${Badge} word=${wrong.text} tone=${wrong.tone} />` : html`<span class="note">${plural(c.tasks.length, `${c.kind} task`)}</span>`;
  }
  return html`
    <${Card} id="components" title="Components" aside=${html`<span class="note">Skew is the busiest task’s intake over the mean.</span>`}>
      <${Table} rows=${view.components} columns=${[
        ['Name', (c) => html`<a href=${link(view.name, c.name)}>${c.name}</a>`],
        ['', condition],
        ['In', (c) => rate(reading(c)?.in), 'number'],
        ['Out', (c) => rate(reading(c)?.out), 'number'],
        ['Delay', (c) => duration(reading(c)?.delay), 'number'],
        ['Waiting', (c) => (c.kind === 'source' ? plural(c.lag, 'record') : bytes(c.kind === 'bolt' ? reading(c)?.backlog : null)), 'number'],
        ['Skew', (c) => (c.skew ? html`<span class=${c.skew >= 2 ? 'warning' : ''}>${c.skew.toFixed(1)}×</span>` : '–'), 'number'],
        ['State', stateOf, 'number'],
        ['Dead letters', (c) => count(c.dead), 'number'],
      ]} />
    <//>`;
}

export function Tasks({ view, component: c }) {
  useEffect(() => { document.getElementById('tasks').scrollIntoView({ block: 'nearest' }); }, [c.name]);
  const most = Math.max(1, ...c.tasks.map((t) => t.in));
  const holds = (t) => holdsTime(view)?.component === c.name && view.holdsTime.task === t.index;
  const about = [['Chained', c.chained], ['Reads', c.reads], ['Writes', c.writes]].filter(([, names]) => names?.length);
  return html`
    <${Card} id="tasks" title="Tasks of ${c.name}">
      ${about.map(([what, names]) => html`<${Note}>${what}: ${names.join(', ')}<//>`)}
      <${Table} rows=${c.tasks} columns=${[
        ['Task', (t) => t.index],
        ['', (t) => html`
          <${Badge} word=${phaseOf(t)} />
          ${t.phase === 'restoring' && html` <${Bar} share=${t.restored ?? 0} tone="warning" /> ${Math.floor(100 * (t.restored ?? 0))}%`}`],
        ['Runner', (t) => t.runner ?? '–'],
        ['Taken', (t) => html`${count(t.in)} <${Bar} share=${t.in / most} />`, 'number'],
        ['Emitted', (t) => count(t.out), 'number'],
        ['Lag', (t) => count(t.lag), 'number'],
        ['State', stateOf, 'number'],
        ['Commit takes', (t) => duration(t.commits ? t.commitSeconds / t.commits : null), 'number'],
        ['Watermark', (t) => html`${t.idle ? 'idle' : time(t.watermark)} ${holds(t) && html`<${Badge} word="holds time back" tone="info" />`}`],
      ]} />
    <//>`;
}

export function Runners({ view }) {
  const tasksOf = (id) => view.components.map((c) => [c, c.tasks.filter((t) => t.runner === id && t.phase !== 'unassigned')]).filter(([, tasks]) => tasks.length);
  return html`
    <${Card} id="runners" title="Runners">
      ${view.runners.length === 0 && html`<${Note}>None has reported.<//>`}
      ${view.runners.map((r) => html`
        <div class="entry" key=${r.id}>
          <p class="row">
            <b>${r.id}</b><${Badge} word=${r.error ? 'failed' : r.live && r.standby ? 'standing by' : r.live ? 'live' : r.stale ? 'stale' : 'left'} />
            <span class="note">${r.live ? plural(r.tasks, 'task') : `last heard ${between(r.heard, view.at)} ago`}</span>
          </p>
          ${r.error && html`<pre>${r.error}</pre>`}
          <p class="row">${tasksOf(r.id).map(([c, tasks]) => html`
            <a class="chip" href=${link(view.name, c.name)}>
              ${c.name}${tasks.map((t) => html`<i class=${toneOf(phaseOf(t))} title="task ${t.index}: ${phaseOf(t)}" />`)}
            </a>`)}
          </p>
        </div>`)}
    <//>`;
}
