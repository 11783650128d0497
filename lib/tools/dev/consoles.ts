import { groupBy } from '../../support/lists.js';
import { startConsole } from '../console/server.js';
import type { LocalAws } from '../local/index.js';
import { contentsOf, type StackContents } from '../operations/access.js';
import type { BuiltStack } from './build.js';

export interface RunningConsole {
  /** The stage or stack that it shows. Empty if it shows all. */
  readonly label: string;
  readonly url: string;
}

interface Opened extends RunningConsole {
  readonly contents: string;
  stop(): Promise<void>;
}

/** A console tells consumers apart by name, so stages that repeat a name get one each. */
export class Consoles {
  #opened: Opened[] = [];
  readonly #ports = new Map<string, number>();

  constructor(
    private readonly aws: LocalAws,
    private readonly firstPort: number,
    private readonly nextPort: () => number,
  ) {}

  get running(): readonly RunningConsole[] {
    return this.#opened;
  }

  /** Resolves to those that it had to start. One whose consumers are as before keeps its address. */
  async serve(stacks: readonly BuiltStack[]): Promise<RunningConsole[]> {
    const wanted = divide(stacks);
    const stays = ({ label, contents }: Opened): boolean => JSON.stringify(wanted.get(label)) === contents;
    await Promise.all(this.#opened.filter((one) => !stays(one)).map(({ stop }) => stop()));
    this.#opened = this.#opened.filter(stays);
    const kept = this.#opened.length;
    for (const [label, contents] of wanted) {
      if (this.#opened.some((one) => one.label === label)) continue;
      const port = this.#ports.get(label) ?? (this.#ports.size === 0 ? this.firstPort : this.nextPort());
      this.#ports.set(label, port);
      const { consumers, producers, tableNames: stores } = contents;
      const page = await startConsole({ consumers, producers, stores, clientConfig: this.aws.clientConfig, port });
      this.#opened.push({ ...page, label, contents: JSON.stringify(contents) });
    }
    return this.#opened.slice(kept);
  }

  async stop(): Promise<void> {
    await Promise.all(this.#opened.map(({ stop }) => stop()));
  }
}

export function contentsOfStacks(stacks: readonly BuiltStack[]): StackContents {
  return contentsOf(stacks.flatMap(({ outputs }) => Object.values(outputs)));
}

function divide(stacks: readonly BuiltStack[]): Map<string, StackContents> {
  const by = (labelOf: (stack: BuiltStack) => string): Map<string, StackContents> =>
    new Map(groupBy(stacks, labelOf).map((group) => [labelOf(group[0] as BuiltStack), contentsOfStacks(group)]));
  const isUnambiguous = (groups: Map<string, StackContents>): boolean =>
    [...groups.values()].every(({ consumers }) => new Set(consumers.map(({ name }) => name)).size === consumers.length);
  const groups = [by(() => ''), by(({ stage }) => stage)].find(isUnambiguous) ?? by(({ name }) => name);
  return groups.size === 1 ? groups : new Map([...groups].filter(([, { tableNames }]) => tableNames.length > 0));
}
