import { isDeepStrictEqual } from 'node:util';
import { type LocalAws, ServiceError, type Wire } from '../local/index.js';
import type { Resource } from './template.js';

/**
 * Creates the table, or gives the one that exists its new keys and indexes. Resolves to a sentence on the items that
 * did not fit those, if there are any. Capacity, backups, streams and encryption make no difference here.
 */
export async function applyTable(
  aws: LocalAws,
  { name: TableName, properties }: Resource,
): Promise<string | undefined> {
  const dynamodb = (operation: string, input: Wire = {}): Promise<Wire> =>
    aws.call('dynamodb', operation, { TableName, ...input });
  const shape = shapeOf(properties);
  const { Table } = await dynamodb('DescribeTable').catch((): Wire => ({}));
  const isRemade = Table !== undefined && !isDeepStrictEqual(shapeOf(Table), shape);
  const items = isRemade ? await scanAll(aws, { TableName }) : [];
  if (isRemade) await dynamodb('DeleteTable');
  if (isRemade || !Table) await dynamodb('CreateTable', { ...shape, BillingMode: 'PAY_PER_REQUEST' });

  const { Enabled, AttributeName } = properties.TimeToLiveSpecification ?? {};
  const wanted = Enabled === true ? AttributeName : undefined;
  const current = (await dynamodb('DescribeTimeToLive')).TimeToLiveDescription.AttributeName;
  const setExpiry = (Enabled: boolean, AttributeName: string): Promise<Wire> =>
    dynamodb('UpdateTimeToLive', { TimeToLiveSpecification: { Enabled, AttributeName } });
  if (current && current !== wanted) await setExpiry(false, current);
  if (wanted && current !== wanted) await setExpiry(true, wanted);

  for (const Item of items) {
    await dynamodb('PutItem', { Item }).catch((error) => {
      if (!(error instanceof ServiceError)) throw error;
    });
  }
  if (!isRemade) return undefined;
  const lost = items.length - (await dynamodb('DescribeTable')).Table.ItemCount;
  return lost > 0
    ? `The table ${TableName} lost ${lost} of its ${items.length} items, which do not fit its new keys.`
    : undefined;
}

export async function scanAll(aws: LocalAws, input: Wire): Promise<Wire[]> {
  const items: Wire[] = [];
  let page: Wire = {};
  do {
    page = await aws.call('dynamodb', 'Scan', { ...input, ExclusiveStartKey: page.LastEvaluatedKey });
    for (const item of page.Items) items.push(item);
  } while (page.LastEvaluatedKey);
  return items;
}

function shapeOf({ AttributeDefinitions, KeySchema, LocalSecondaryIndexes, GlobalSecondaryIndexes }: Wire): Wire {
  const index = ({ IndexName, KeySchema, Projection }: Wire): Wire => ({ IndexName, KeySchema, Projection });
  return {
    AttributeDefinitions,
    KeySchema,
    LocalSecondaryIndexes: LocalSecondaryIndexes?.map(index),
    GlobalSecondaryIndexes: GlobalSecondaryIndexes?.map(index),
  };
}
