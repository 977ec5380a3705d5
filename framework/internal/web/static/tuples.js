// Dead letters and sample tuples.
import { Badge, Card, Note, html, useRef, useState } from './ui.js';
import { call, topologyPath, usePoll } from './api.js';
import { count, time } from './format.js';

const shown = 10;

function payload({ key, keyBytes, value, bytes }) {
  const label = key ?? (keyBytes && `base64 ${keyBytes}`);
  return html`<pre class="tuple">${label && html`<span class="note">key ${label} </span>`}${bytes ? `base64 ${bytes}` : JSON.stringify(value ?? null)}</pre>`;
}

export function Letters({ view }) {
  // They are read from their topic, so only when their number has changed, and not often.
  const total = useRef();
  total.current = view.deadLetters;
  const { data, error } = usePoll(async (old) => {
    if (old?.total === total.current) return old;
    return { total: total.current, letters: total.current ? await call(`${topologyPath(view.name)}/letters`, { last: shown }) : [] };
  }, 10000, [Math.min(view.deadLetters, shown)]);
  return html`
    <${Card} id="letters" title="Dead letters" aside=${view.deadLetters > 0 && html`
      <span class="note">The latest of ${count(view.deadLetters)}. Once the code is fixed: <code>dlq replay ${view.name} --all</code></span>`}>
      ${view.deadLetters === 0 && html`<${Note}>No input has been set aside.<//>`}
      ${error && html`<p class="error">${error.message}</p>`}
      ${data?.letters.toReversed().map((l) => html`
        <div class="entry" key=${l.id}>
          <p class="row">
            <b>${l.component}, task ${l.task}</b>
            ${l.replayed && html`<${Badge} word="replayed" tone="good" />`}
            ${l.cut && html`<${Badge} word="cut short" tone="warning" />`}
            <span class="note">letter ${l.id} · ${time(l.at)} · ${l.origin}</span>
          </p>
          <pre>${l.cause}</pre>
          ${payload(l)}
        </div>`)}
    <//>`;
}

export function Samples({ view }) {
  const [{ busy, tuples, error }, setState] = useState({});
  const topics = new Set(view.components.flatMap((c) => [...c.reads ?? [], ...c.writes ?? []]));
  async function sample(event) {
    event.preventDefault();
    const query = { of: event.target.elements.of.value, last: shown };
    setState({ busy: true });
    try {
      setState({ tuples: await call(`${topologyPath(view.name)}/tuples`, query) });
    } catch (error) {
      setState({ error });
    }
  }
  return html`
    <${Card} id="samples" title="Sample tuples">
      <form class="row" onSubmit=${sample}>
        <select name="of" aria-label="Edge or topic" required>
          ${view.edges.map((e) => html`<option value=${e.name}>${e.from} → ${e.to} (${e.stream})</option>`)}
          ${[...topics].map((topic) => html`<option value=${topic}>topic ${topic}</option>`)}
        </select>
        <button disabled=${busy}>${busy ? 'Reading…' : 'Sample'}</button>
      </form>
      ${error && html`<p class="error">${error.message}</p>`}
      ${tuples?.length === 0 && html`<${Note}>None came. An edge keeps a tuple for only a few seconds after it is read.<//>`}
      ${tuples?.map((t) => html`
        <div class="entry">${payload(t)}<span class="note">partition ${t.partition} · offset ${t.offset} · ${time(t.time)}</span></div>`)}
    <//>`;
}
