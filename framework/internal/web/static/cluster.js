// The list of topologies, with those in trouble first.
import { Badge, Card, Note, Table, html, link, toneOf, useEffect } from './ui.js';
import { call, usePoll } from './api.js';
import { bytes, count } from './format.js';
import { Frame } from './frame.js';

const urgency = (t) => ['warning', 'error'].indexOf(t.findings?.[0]?.severity ?? toneOf(t.state));

export function Cluster() {
  const poll = usePoll(() => call('cluster'), 5000);
  const topologies = (poll.data?.topologies ?? []).toSorted((a, b) => urgency(b) - urgency(a));
  const servers = poll.data?.servers ?? [];
  // The bare address opens the only topology. The logo links to #/, which stays here.
  useEffect(() => {
    if (!location.hash && topologies.length === 1) location.replace(link(topologies[0].name));
  });
  return html`
    <${Frame} poll=${poll}>
      <${Card} id="topologies" title="Topologies">
        ${topologies.length === 0 && html`<${Note}>There are none yet. Start one with <code>submit NAME</code> or <code>run NAME</code>.<//>`}
        ${topologies.map((t) => html`
          <a class="topology" key=${t.name} href=${link(t.name)}>
            <span class="row"><b>${t.name}</b><${Badge} word=${t.state} /></span>
            <span class="note">${t.tasksRunning} of ${t.tasks} tasks · runners ${t.liveRunners} · lag ${count(t.lag)} · backlog ${bytes(t.backlog)} · dead letters ${count(t.deadLetters)}</span>
            ${t.findings?.[0] && html`<span class="first ${t.findings[0].severity}">${t.findings[0].what}</span>`}
          </a>`)}
      <//>
      ${servers.length > 0 && html`
        <${Card} id="servers" title="Runners that take submitted work">
          <${Table} rows=${servers} columns=${[
            ['Runner', (s) => s.id],
            ['Runs', (s) => s.runs?.join(', ') || 'nothing', 'wrap'],
            ['Can run', (s) => s.has?.join(', '), 'wrap'],
          ]} />
        <//>`}
    <//>`;
}
