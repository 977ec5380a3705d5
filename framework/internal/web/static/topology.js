// One topology, from the top in the order of a person's questions: what is wrong, where, since when, and the details.
import { Note, html, useState } from './ui.js';
import { call, pollPeriod, topologyPath, usePoll } from './api.js';
import { bytes, count, duration, rate } from './format.js';
import { Frame } from './frame.js';
import { Errors, Findings } from './findings.js';
import { Graph } from './graph.js';
import { Charts, overall } from './charts.js';
import { Components, Runners, Tasks } from './tables.js';
import { State } from './state.js';
import { Letters, Samples } from './tuples.js';

const remembered = 15 * 60 * 1000;

async function load(name, old) {
  const view = await call(topologyPath(name));
  const kept = old?.view.generation === view.generation ? old.samples : [];
  const { samples, errors } = await call(`${topologyPath(name)}/history`, { after: kept.at(-1)?.at ?? 0 });
  for (const list of ['findings', 'components', 'edges', 'runners']) view[list] ??= [];
  return { view, errors, samples: [...kept, ...samples].filter((s) => s.at > Date.parse(view.at) - remembered) };
}

export function Topology({ name, chosen }) {
  const [outcome, setOutcome] = useState(null);
  const poll = usePoll((old) => load(name, old), pollPeriod, [outcome]);
  async function act(action, { query, question, done }) {
    if (question && !confirm(question)) return;
    try {
      await call(`${topologyPath(name)}/${action}`, query, 'POST');
      setOutcome({ tone: 'info', text: done });
    } catch (error) {
      setOutcome({ tone: 'error', text: `Could not ${action}: ${error.message}` });
    }
  }
  const view = poll.data?.view;
  return html`
    <${Frame} name=${name} state=${view?.state} at=${view?.at} poll=${poll} actions=${view && html`<${Actions} view=${view} act=${act} />`}>
      ${outcome && html`
        <div class="toast finding ${outcome.tone}" id="outcome" role="status">
          ${outcome.text}<button onClick=${() => setOutcome(null)}>Close</button>
        </div>`}
      ${view && html`<${Body} ...${poll.data} chosen=${chosen} act=${act} />`}
    <//>`;
}

function Actions({ view, act }) {
  if (['killed', 'stopped', 'finished', 'draining'].includes(view.state)) return null;
  const kill = {
    question: `Kill ${view.name}? It drains and stops on every runner. Its state is kept for its next start.`,
    done: 'The runners were asked to drain and stop.',
  };
  return html`
    ${view.state === 'paused' || view.runners.some((r) => r.live && r.paused)
      ? html`<button id="resume" class="primary" onClick=${() => act('resume', { done: 'The runners were asked to resume.' })}>Resume</button>`
      : html`<button id="pause" onClick=${() => act('pause', { done: 'The runners were asked to pause the spouts and sources.' })}>Pause</button>`}
    <button id="kill" class="danger" onClick=${() => act('kill', kill)}>Kill…</button>`;
}

function Body({ view, samples, errors, chosen, act }) {
  const findings = html`<${Findings} view=${view} act=${act} />`;
  if (view.components.length === 0) return html`${findings}<${Note}>No runner has deployed it yet.<//>`;
  const now = samples.at(-1), component = view.components.find((c) => c.name === chosen);
  return html`
    ${findings}
    <${Figures} view=${view} now=${now && overall(view, now)} />
    <${Graph} view=${view} now=${now} chosen=${chosen} />
    <${Charts} view=${view} samples=${samples} component=${component} />
    ${component && html`<${Tasks} view=${view} component=${component} />`}
    <${Components} view=${view} now=${now} />
    <${Runners} view=${view} />
    <${Errors} view=${view} errors=${errors} />
    <${State} view=${view} />
    <${Letters} view=${view} />
    <${Samples} view=${view} />`;
}

function Figures({ view, now }) {
  const figures = [
    ['Tasks running', `${view.tasksRunning} of ${view.tasks}`],
    ['Input', rate(now?.in)],
    ['Delay', duration(now?.delay)],
    view.progress == null ? ['Lag, records', count(view.lag)] : ['Input read', `${Math.floor(100 * view.progress)}%`],
    ['Backlog', bytes(view.backlog)],
    ['Dead letters', count(view.deadLetters)],
  ];
  return html`<dl class="figures">${figures.map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl>`;
}
