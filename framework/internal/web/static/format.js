// Numbers and times, short enough to read at a glance.
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const none = '–';

export const count = (n) => (n == null ? none : compact.format(n));

export const rate = (n) => (n == null ? none : `${count(n < 10 ? Math.round(n * 10) / 10 : Math.round(n))}/s`);

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

function scaled(n, units, digits = 3) {
  if (n == null) return none;
  const [size, unit] = units.findLast(([size]) => n >= size) ?? units[0];
  return `${Number((n / size).toPrecision(digits))} ${unit}`;
}

export const bytes = (n) => scaled(n, [[1, 'B'], [2 ** 10, 'KiB'], [2 ** 20, 'MiB'], [2 ** 30, 'GiB'], [2 ** 40, 'TiB']]);

export const duration = (seconds) => scaled(seconds, [[1e-3, 'ms'], [1, 's'], [60, 'min'], [3600, 'h'], [86400, 'd']], 2);

export const between = (from, to) => duration(Math.max(1, Math.round((Date.parse(to) - Date.parse(from)) / 1000)));

export const time = (at) => (at ? `${new Date(at).toISOString().replace('T', ' ').slice(0, -5)} UTC` : none);

export const place = (p) => `${p.topic} partition ${p.partition}, offset ${p.offset}`;
