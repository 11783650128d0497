import type { Comparison } from './compare.js';

const COLOURS: Readonly<Record<string, string>> = {
  'sqs-once': '#0f766e',
  Powertools: '#d97706',
  'Hand-written': '#94a3b8',
};
const [WIDTH, LEFT, BAR, GROUP, TOP] = [760, 220, 15, 66, 66];

/** Wall time as bars, each workload on a scale of its own. */
export function chart(comparisons: readonly Comparison[]): string {
  const text = (x: number, y: number, content: string, more = ''): string =>
    `<text x="${x}" y="${y}" ${more}>${content}</text>`;
  const legend = Object.entries(COLOURS).map(
    ([name, fill], at) =>
      `<rect x="${LEFT + at * 120}" y="38" width="11" height="11" fill="${fill}"/>${text(LEFT + at * 120 + 16, 48, name)}`,
  );
  const charted = comparisons.filter(({ results }) => Object.keys(COLOURS).every((name) => name in results));
  const groups = charted.map(({ workload: { name }, results }, row) => {
    const shown = Object.entries(results).filter(([contender]) => contender in COLOURS);
    const longest = Math.max(...shown.map(([, { wallMs }]) => wallMs));
    const top = TOP + row * GROUP;
    const bars = shown.map(([contender, { wallMs, failed }], at) => {
      const [y, width] = [top + at * (BAR + 2), Math.round((370 * wallMs) / longest)];
      const label = `${Math.round(wallMs)} ms${failed > 0 ? `, ${Math.round(100 * failed)}% failed` : ''}`;
      return `<rect x="${LEFT}" y="${y}" width="${width}" height="${BAR}" rx="2" fill="${COLOURS[contender]}"/>${text(LEFT + width + 6, y + 12, label)}`;
    });
    return text(LEFT - 10, top + 29, name.replaceAll('`', ''), 'text-anchor="end"') + bars.join('');
  });
  const title = 'Time for a batch, with latency and conflicts modelled (each row has its own scale)';
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="-40 0 ${WIDTH + 40} ${TOP + charted.length * GROUP}" font-family="system-ui, sans-serif" font-size="12" fill="#1e293b">`,
    `<title>${title}</title><rect x="-40" width="100%" height="100%" fill="#fff"/>`,
    text(WIDTH / 2, 22, title, 'text-anchor="middle" font-size="14" font-weight="600"'),
    ...legend,
    ...groups,
    '</svg>\n',
  ].join('\n');
}
