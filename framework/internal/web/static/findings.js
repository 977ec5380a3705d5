// What is wrong, why, and what to do. The words are the API's, and so the same as the status command's.
import { Badge, Card, Note, html, link } from './ui.js';
import { place, plural, time } from './format.js';

const shownAtFirst = 4;
const calm = {
  finished: 'It has run to its end.',
  killed: 'It was killed. Its state is kept, and it goes on from there when it is started again.',
  draining: 'It was killed, and stops when its edges are empty.',
  waiting: 'It is submitted, and the runners are about to start it.',
};
// Some input is always the slowest. It is marked in the graph once it trails by this many milliseconds.
const notableGap = 30000;

export function Findings({ view, act }) {
  if (view.findings.length === 0) return html`<div class="finding good" id="findings"><p class="what">${calm[view.state] ?? 'All is well.'}</p></div>`;
  const cards = view.findings.map((finding) => {
    const failing = finding.severity === 'error' ? view.components.find((c) => c.name === finding.component)?.tasks.filter((t) => t.failure) : [];
    return html`<${Finding} view=${view} finding=${finding} failing=${failing ?? []} act=${act} />`;
  });
  return html`
    <div class="stack tight" id="findings">
      ${cards.slice(0, shownAtFirst)}
      ${cards.length > shownAtFirst && html`
        <details><summary>${cards.length - shownAtFirst} more</summary><div class="stack tight">${cards.slice(shownAtFirst)}</div></details>`}
    </div>`;
}

function Finding({ view, finding, failing, act }) {
  const { component } = finding;
  const skip = (task) => act('skip', {
    query: { component, task: task.index },
    question: `Skip the tuple at ${place(task.failure.at)}? It goes to the dead letters, and can be replayed.`,
    done: `Task ${task.index} of ${component} was asked to set its tuple aside.`,
  });
  const blocked = failing.filter((t) => t.failure.at);
  return html`
    <div class="finding ${finding.severity}">
      <p class="what"><${Badge} word=${finding.severity} tone=${finding.severity} /> ${finding.what}</p>
      ${finding.advice && html`<p class="advice">${finding.severity !== 'info' && html`<b>What to do: </b>`}${finding.advice}</p>`}
      <${Stack} failure=${failing[0]?.failure} />
      ${component && finding.severity !== 'info' && html`
        <p class="row">
          ${blocked.map((t) => html`<button class="skip" onClick=${() => skip(t)}>Skip task ${t.index}’s tuple…</button>`)}
          <a href=${link(view.name, component)}>Tasks of ${component}</a>
        </p>`}
    </div>`;
}

const Stack = ({ failure }) => failure?.stack && html`<details><summary>Stack</summary><pre class="trace">${failure.stack}</pre></details>`;

export function Errors({ view, errors }) {
  const lasts = (e) => view.components.find((c) => c.name === e.component)?.tasks[e.task]?.failure?.since === e.since;
  return html`
    <${Card} id="errors" title="Recent errors">
      ${errors.length === 0 && html`<${Note}>This runner has seen none.<//>`}
      ${errors.map((e) => html`
        <div class="entry" key=${`${e.component}/${e.task}/${e.since}`}>
          <p class="row">
            <${Badge} word=${lasts(e) ? 'failing' : 'passed'} /><b>${e.component}, task ${e.task}</b>
            <span class="note">${plural(e.attempts, 'attempt')} since ${time(e.since)}</span>
          </p>
          <pre>${e.error}</pre>
          <${Stack} failure=${e} />
        </div>`)}
    <//>`;
}

export const holdsTime = ({ holdsTime: l }) => (l?.ahead && !(Date.parse(l.ahead) - Date.parse(l.watermark) < notableGap) ? l : null);

// trouble is the one thing to say of a component, if there is any.
export function trouble(view, component) {
  const tasks = (test) => component.tasks.filter(test);
  const of = (some) => `${some.length} of ${component.tasks.length}`;
  const failing = tasks((t) => t.failure || t.phase === 'failed'), restoring = tasks((t) => t.phase === 'restoring');
  const lost = tasks((t) => t.phase === 'stale' || t.phase === 'unassigned');
  if (failing.length) return { tone: 'error', text: `${of(failing)} failing` };
  if (restoring.length) {
    const share = restoring.reduce((sum, t) => sum + (t.restored ?? 0), 0) / restoring.length;
    return { tone: 'warning', text: `restoring, ${Math.floor(100 * share)}%` };
  }
  if (lost.length && view.liveRunners > 0) return { tone: 'warning', text: `${of(lost)} have no runner` };
  if (view.bottleneck === component.name) return { tone: 'warning', text: 'bottleneck' };
  if (holdsTime(view)?.component === component.name) return { tone: 'info', text: 'holds time back' };
  return null;
}
