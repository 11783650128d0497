import { spawnSync } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { readBody, type SizeLimit } from './files.js';

/** Lets the operator change `body` in `$VISUAL` or `$EDITOR`, which may have arguments, as in `code --wait`. */
export async function editBody(body: string, limit: SizeLimit): Promise<string> {
  const isWindows = process.platform === 'win32';
  const editor = process.env.VISUAL || process.env.EDITOR || (isWindows ? 'notepad' : 'vi');
  const directory = await mkdtemp(join(tmpdir(), 'sqs-once-'));
  const path = join(directory, 'body.json');
  try {
    await writeFile(path, `${body}\n`);
    const command = `${editor} "${isWindows ? '%SQS_ONCE_BODY%' : '$SQS_ONCE_BODY'}"`;
    const { status } = spawnSync(command, {
      shell: true,
      stdio: 'inherit',
      env: { ...process.env, SQS_ONCE_BODY: path },
    });
    if (status !== 0)
      throw new Error(`The editor (${editor}) failed, so nothing was changed. Set EDITOR, or use --body-file.`);
    // `readBody` drops a byte order mark and a last carriage return, which an untouched body keeps.
    return (await readFile(path, 'utf8')) === `${body}\n` ? body : await readBody(path, limit);
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}
