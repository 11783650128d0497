export function heading(...cells: string[]): void {
  console.log(`\n| ${cells.join(' | ')} |\n|${'---|'.repeat(cells.length)}`);
}

export function row(...cells: (string | number)[]): void {
  console.log(`| ${cells.join(' | ')} |`);
}

export const round = (value: number, digits = 2): number => Number(value.toFixed(digits));
export const whole = (value: number): string => Math.round(value).toLocaleString('en-US');
export const percent = (share: number): string => `${round(100 * share, 0)}%`;
export const times = (ratio: number, digits = 2): string => `${ratio.toFixed(digits)}×`;
