// The small parts that every screen uses. Preact writes strings as text, so a user's text never becomes markup.
import { html, useLayoutEffect, useState } from './third_party/htm/standalone.module.js';

export * from './third_party/htm/standalone.module.js';

const tones = {
  running: 'good', finished: 'good', ended: 'good', live: 'good',
  failing: 'error', failed: 'error', stale: 'error', unknown: 'error',
  waiting: 'warning', starting: 'warning', restoring: 'warning', unassigned: 'warning', draining: 'warning', rescaling: 'warning', paused: 'info',
};

export const toneOf = (word) => tones[word] ?? 'plain';

export const Badge = ({ word, tone = toneOf(word) }) => html`<span class="badge ${tone}">${word}</span>`;

export const Card = ({ id, title, aside, children }) => html`
  <section class="card" id=${id}>
    <div class="card-head"><h2>${title}</h2>${aside}</div>
    ${children}
  </section>`;

export const Note = ({ children }) => html`<p class="note">${children}</p>`;

export const Bar = ({ share, tone = 'info' }) => html`<span class="bar"><span class=${tone} style=${{ width: `${100 * share}%` }} /></span>`;

// Each column is [heading, cell of a row, class].
export const Table = ({ columns, rows }) => html`
  <div class="scroll"><table>
    <thead><tr>${columns.map(([heading, , kind]) => html`<th class=${kind}>${heading}</th>`)}</tr></thead>
    <tbody>${rows.map((row) => html`<tr>${columns.map(([, cell, kind]) => html`<td class=${kind}>${cell(row)}</td>`)}</tr>`)}</tbody>
  </table></div>`;

// useWidth follows an element's width. It waits a frame, since a new width may change the element's height.
export function useWidth(ref) {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const element = ref.current, measure = () => setWidth(element.clientWidth);
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return width;
}

export const link = (...names) => `#/${names.map(encodeURIComponent).join('/')}`;
