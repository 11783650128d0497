import { heading, percent, round, row, times, whole } from '../markdown.js';
import type { Comparison, Result } from './compare.js';

const DOLLARS_PER_MILLION = { writeUnits: 0.625, readUnits: 0.125 };

export function printSummary(comparisons: readonly Comparison[]): void {
  heading(
    'Work',
    'Requests a message',
    'Write units a message',
    'Speed against Powertools',
    'Against it with a tuned client',
  );
  for (const { workload, results } of comparisons) {
    if (!results.Powertools) continue;
    const { requests, writeUnits } = results['sqs-once'];
    const speedAgainst = (rival: Result | undefined): string => {
      if (!rival) return '';
      return rival.failed > (workload.refused ?? 0) ? `it fails ${percent(rival.failed)}` : times(1 / rival.ourWall, 1);
    };
    const speeds = [results.Powertools, results['Powertools, tuned client']].map(speedAgainst);
    row(workload.name, round(requests), round(writeUnits), ...speeds);
  }
}

export function printInFull(comparisons: readonly Comparison[]): void {
  heading(
    'Work',
    'Handler',
    'Requests',
    'Write units',
    'Read units',
    '$ a million',
    'Cancelled',
    'Failed',
    'Wall ms',
    'CPU ms',
  );
  for (const { workload, results } of comparisons) {
    for (const [name, result] of Object.entries(results)) {
      if (name.includes('tuned')) continue;
      const { requests, writeUnits, readUnits, cancelled, failed, wallMs, cpuMs } = result;
      const dollars = writeUnits * DOLLARS_PER_MILLION.writeUnits + readUnits * DOLLARS_PER_MILLION.readUnits;
      row(
        name === 'sqs-once' ? workload.name : '',
        name,
        ...[requests, writeUnits, readUnits].map((count) => round(count)),
        dollars.toFixed(2),
        ...[cancelled, failed].map(percent),
        ...[wallMs, cpuMs].map(whole),
      );
    }
  }
}
