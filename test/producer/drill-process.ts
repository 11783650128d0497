// One process of the restart drill: node --import tsx drill-process.ts DIRECTORY STEP ID
import { PGlite } from '@electric-sql/pglite';
import { checkBackHandler, createProducer } from 'sqs-once';
import { orderListener, SCHEMA } from '../../docs/examples/postgres-listener.js';

const [directory, step, id] = process.argv.slice(2);
const database = new PGlite(directory);
await database.exec(SCHEMA);
const listener = orderListener(database);
const message = { id, destination: 'out', body: { id, cents: 500 } };
const die = () => process.kill(process.pid, 'SIGKILL');

if (step === 'die-after-commit') {
  await createProducer().sendInTransaction(message, { execute: (prepared) => listener.execute(prepared).then(die) });
} else if (step === 'die-before-commit') {
  const dying = orderListener({ transaction: (work) => database.transaction((sql) => work(sql).then(die)) });
  await createProducer().sendInTransaction(message, dying);
} else {
  const realNow = Date.now;
  Date.now = () => realNow() + 61_000;
  const { checked } = await checkBackHandler({ listener })({}, { getRemainingTimeInMillis: () => 60_000 });
  const lateExecute = await listener.execute(message);
  const { rows } = await database.query('SELECT id FROM orders');
  await database.close();
  process.stdout.write(JSON.stringify({ checked, lateExecute, orders: rows.map((row) => row.id) }));
}
