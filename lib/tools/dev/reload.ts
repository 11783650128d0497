import { rmSync } from 'node:fs';
import { toError } from '../../support/errors.js';
import { type Build, needsBundle } from './build.js';
import { BuildError } from './bundler.js';
import type { Live } from './live.js';
import type { Session } from './session.js';
import { Watcher } from './watch.js';

/** Brings the running app up to date with its files. Newer changes cut short the work on older ones. */
export class Reloader {
  readonly #watcher: Watcher;
  readonly #changed = new Set<string>();
  /** Bundles that were replaced. A day of edits would leave gigabytes of them. */
  readonly #replaced = new Set<string>();
  #work: Promise<void> = Promise.resolve();
  #round = new AbortController();
  /** The app's own files have changed. New code may rely on the new stacks, so it waits for them. */
  #isAppStale = false;
  /** A file has changed that no bundle holds. The app may read it, or have it compiled. */
  #isInDoubt = false;
  #isBroken = false;

  constructor(
    private readonly session: Session,
    private readonly live: Live,
    private readonly build: (signal: AbortSignal) => Promise<Build>,
    startedAt: number,
  ) {
    this.#watcher = new Watcher(
      (files) => this.#notice(files),
      ({ message }) => session.report({ type: 'notice', text: `Some files are not watched: ${message}` }),
    );
    this.#watchSources(startedAt);
  }

  stop(): Promise<void> {
    this.#watcher.stop();
    this.#round.abort();
    return this.#work;
  }

  #watchSources(since: number): void {
    const { source, bundler } = this.live.build;
    for (const directory of [source, ...(bundler?.directories ?? [])]) {
      if (!directory.startsWith(this.session.directory)) this.#watcher.add(directory, since);
    }
  }

  #notice(files: readonly string[]): void {
    for (const file of files) this.#changed.add(file);
    this.#round.abort();
    this.#round = new AbortController();
    const { signal } = this.#round;
    this.#work = this.#work.then(() =>
      this.#reload(signal).catch((error) => (signal.aborted ? undefined : this.#reportFailure(error))),
    );
  }

  async #reload(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.#removeReplaced();
    const began = Date.now();
    const files = [...this.#changed];
    this.#changed.clear();
    const { bundler } = this.live.build;
    this.#isAppStale ||= !bundler || files.some((file) => bundler.isPartOfApp(file));
    if (this.#isAppStale) this.session.report({ type: 'notice', text: 'Synthesising…' });
    else if (!(await this.#rebundle(files, signal))) return;
    if (this.#isAppStale || this.#isInDoubt) await this.#resynthesize(signal);
    if (!signal.aborted) this.#watchSources(began);
  }

  /** Bundles every function, since nothing tells for certain which ones a file is part of. Resolves to its success. */
  async #rebundle(files: readonly string[], signal: AbortSignal): Promise<boolean> {
    const { bundler, resources } = this.live.build;
    if (!bundler) return false;
    const likelihood = (path: string): number => Number(files.some((file) => bundler.mayUse(path, file)));
    const functions = resources.filter(needsBundle).sort((a, b) => likelihood(b.path) - likelihood(a.path));
    const failures = new Set<string>();
    const wasInDoubt = this.#isInDoubt;
    this.#isInDoubt = true;
    for (const resource of functions) {
      signal.throwIfAborted();
      try {
        const directory = await bundler.bundle(resource.path);
        if (directory === resource.assetPath) continue;
        this.#replaced.add(resource.assetPath as string);
        resource.assetPath = directory;
        this.live.functions.get(resource.name)?.replaceCode(directory);
        this.session.report({ type: 'reloaded', source: resource.name, text: 'It runs the new code.' });
        this.#isBroken = false;
        this.#isInDoubt = wasInDoubt;
      } catch (error) {
        if (!bundler.isRunning) return true;
        // Functions that share a broken file fail alike.
        const cause = toError(error).message.replace(resource.path, '');
        if (!failures.has(cause)) this.#reportFailure(error);
        failures.add(cause);
        this.#isInDoubt = wasInDoubt;
      }
    }
    if (failures.size > 0) this.#isBroken = true;
    return failures.size === 0;
  }

  #removeReplaced(): void {
    if (!this.live.isIdle) return;
    for (const { assetPath = '' } of this.live.build.resources) this.#replaced.delete(assetPath);
    for (const directory of this.#replaced) rmSync(directory, { recursive: true, force: true });
    this.#replaced.clear();
  }

  async #resynthesize(signal: AbortSignal): Promise<void> {
    const isAwaited = this.#isAppStale || this.#isBroken;
    const changes = await this.live.apply(await this.build(signal));
    this.#isAppStale = this.#isInDoubt = this.#isBroken = false;
    const { report } = this.session;
    for (const text of changes ?? []) report({ type: 'notice', text });
    if (changes) report({ type: 'reloaded', source: 'cdk', text: 'The stacks are up to date.' });
    else if (isAwaited) report({ type: 'reloaded', source: 'cdk', text: 'Nothing differs from what runs.' });
  }

  #reportFailure(thrown: unknown): void {
    this.#isBroken = true;
    const error = toError(thrown);
    this.session.report({
      type: 'broken',
      reason: error.message,
      output: error instanceof BuildError ? error.output : [],
    });
  }
}
