import { ServiceError } from '../errors.js';
import { arnOf } from '../identity.js';
import type { Wire } from '../types.js';
import type { Operations, World } from '../world.js';
import { invalid, parseInput } from './engine.js';
import { createTable, type Table } from './table.js';

export function findTable(world: World, nameOrArn: unknown): Table {
  const name = tableNameOf(nameOrArn);
  const table = world.state.tables.get(name);
  if (table) return table;
  throw new ServiceError('ResourceNotFoundException', `Requested resource not found: Table: ${name} not found`);
}

/** Every operation takes a table's ARN in place of its name. */
export function tableNameOf(nameOrArn: unknown): string {
  return String(nameOrArn ?? '').replace(arnOf('dynamodb', 'table/'), '');
}

function describe({ description, rows }: Table): Wire {
  return { ...description, ItemCount: rows.items.size };
}

export const tableOperations: Operations = {
  CreateTable(world, input) {
    const { BillingMode = 'PROVISIONED', ...definition } = parseInput('createTable', input);
    const { TableName, GlobalSecondaryIndexes } = definition;
    if (world.state.tables.has(TableName)) {
      throw new ServiceError('ResourceInUseException', `Table already exists: ${TableName}`);
    }
    const TableArn = arnOf('dynamodb', `table/${TableName}`);
    const table = createTable({
      ...definition,
      TableArn,
      TableId: world.nextId(),
      TableStatus: 'ACTIVE',
      CreationDateTime: world.clock.now() / 1000,
      BillingModeSummary: { BillingMode },
      GlobalSecondaryIndexes: GlobalSecondaryIndexes?.map((index: Wire) => ({
        ...index,
        IndexArn: `${TableArn}/index/${index.IndexName}`,
        IndexStatus: 'ACTIVE',
      })),
    });
    world.state.tables.set(TableName, table);
    return { TableDescription: describe(table) };
  },

  DescribeTable: (world, { TableName }) => ({ Table: describe(findTable(world, TableName)) }),

  DeleteTable(world, { TableName }) {
    const table = findTable(world, TableName);
    world.state.tables.delete(table.description.TableName);
    return { TableDescription: { ...describe(table), TableStatus: 'DELETING' } };
  },

  ListTables(world, input) {
    const { Limit = 100, ExclusiveStartTableName = '' } = parseInput('listTables', input);
    const names = [...world.state.tables.keys()].filter((name) => name > ExclusiveStartTableName).sort();
    return {
      TableNames: names.slice(0, Limit),
      LastEvaluatedTableName: names.length > Limit ? names[Limit - 1] : undefined,
    };
  },

  UpdateTimeToLive(world, { TableName, TimeToLiveSpecification }) {
    const table = findTable(world, TableName);
    const { Enabled, AttributeName } = TimeToLiveSpecification ?? {};
    if (typeof Enabled !== 'boolean' || !AttributeName) {
      throw invalid('TimeToLiveSpecification needs Enabled and AttributeName');
    }
    if (Enabled === (table.timeToLiveAttribute !== undefined)) {
      throw invalid(`TimeToLive is already ${Enabled ? 'enabled' : 'disabled'}`);
    }
    table.timeToLiveAttribute = Enabled ? AttributeName : undefined;
    return { TimeToLiveSpecification };
  },

  DescribeTimeToLive(world, { TableName }) {
    const AttributeName = findTable(world, TableName).timeToLiveAttribute;
    return { TimeToLiveDescription: { TimeToLiveStatus: AttributeName ? 'ENABLED' : 'DISABLED', AttributeName } };
  },
};
