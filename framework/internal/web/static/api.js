// The JSON API, and polling it.
import { useEffect, useState } from './ui.js';

export const pollPeriod = 2000;
const patience = 12000;

export const saveToken = (token) => sessionStorage.setItem('token', token);
export const hasToken = () => sessionStorage.getItem('token') !== null;

// A tuple's 64-bit integers would be rounded as JavaScript numbers.
const exact = (_, value, context) =>
  (Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value);

export async function call(path, query = {}, method = 'GET') {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem('token')}` } : {};
  let response, text;
  try {
    response = await fetch(`api/v1/${path}?${new URLSearchParams(query)}`, { method, headers, signal: AbortSignal.timeout(patience) });
    text = await response.text();
  } catch {
    throw new Error('This runner does not answer. Any other runner’s page shows the same cluster.');
  }
  if (response.headers.get('Content-Type') !== 'application/json') throw new Error(`The answer was HTTP ${response.status}, and not the runner’s.`);
  const answer = JSON.parse(text, /\/(tuples|letters|state)$/.test(path) ? exact : undefined);
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

export const topologyPath = (name) => `topologies/${encodeURIComponent(name)}`;

// usePoll calls load(previous data) while the tab is visible, and again at once when deps change.
// The last data stays through an error.
export function usePoll(load, period, deps = []) {
  const [state, setState] = useState({});
  useEffect(() => {
    let timer, over, { data } = state;
    async function poll() {
      if (!document.hidden) {
        let error;
        try {
          data = await load(data);
        } catch (e) {
          error = e;
        }
        if (!over) setState({ data, error });
      }
      if (!over) timer = setTimeout(poll, document.hidden ? 500 : period);
    }
    poll();
    return () => {
      over = true;
      clearTimeout(timer);
    };
  }, deps);
  return state;
}
