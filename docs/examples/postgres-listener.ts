import type { Decision, TransactionListener } from 'sqs-once';

/** The little that this needs of a PostgreSQL client. PGlite fits as it is. */
export interface Sql {
  query<Row>(text: string, values: unknown[]): Promise<{ rows: Row[] }>;
}
export interface Database extends Sql {
  transaction<T>(work: (sql: Sql) => Promise<T>): Promise<T>;
}

export const SCHEMA = `
  CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, cents bigint NOT NULL);
  CREATE TABLE IF NOT EXISTS outcomes (id text PRIMARY KEY, decision text NOT NULL);`;

export function orderListener(database: Database): TransactionListener<{ cents: number }> {
  return {
    execute: ({ id, body }) =>
      database.transaction(async (sql) => {
        if (!(await propose(sql, id, 'commit'))) return outcomeOf(sql, id);
        await sql.query('INSERT INTO orders VALUES ($1, $2)', [id, body.cents]);
        return 'commit';
      }),

    // No outcome yet is not a rollback until we make it one. After this, no late execute can commit.
    check: async ({ id }) => ((await propose(database, id, 'rollback')) ? 'rollback' : outcomeOf(database, id)),
  };
}

/** The first outcome for an id stands. A rival's insert waits here until the other transaction has ended. */
async function propose(sql: Sql, id: string, decision: Decision): Promise<boolean> {
  const inserted = await sql.query('INSERT INTO outcomes VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id', [
    id,
    decision,
  ]);
  return inserted.rows.length > 0;
}

async function outcomeOf(sql: Sql, id: string): Promise<Decision> {
  const { rows } = await sql.query<{ decision: Decision }>('SELECT decision FROM outcomes WHERE id = $1', [id]);
  return rows[0]?.decision ?? 'unknown';
}
