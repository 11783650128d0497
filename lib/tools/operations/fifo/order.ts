import type { Arrival } from './arrival.js';

/** What the order of a group is worked out from. */
export interface Member extends Arrival {
  /** Whether the consumer or a redrive wrote its `firstSentAt`. Otherwise the true time may be much earlier. */
  readonly isTimed: boolean;
}

/**
 * Sorts one FIFO group by the time each message was first sent, which a redrive that fails does not change.
 * The times that come back rise strictly and are never later than the true ones. A redrive sends them along, so
 * that messages of one millisecond keep their order too.
 */
export function inOriginalOrder<T extends Member>(members: readonly T[]): T[] {
  let floor = 0;
  let floorEndsAt = Number.POSITIVE_INFINITY;
  const ranked = [...members].sort(byArrival).map((member) => {
    // What arrived behind an untimed message was behind it in the queue too. That holds until the untimed one was
    // first copied, which happens before any of its group is redriven and can come back.
    if (member.sentAt >= floorEndsAt) [floor, floorEndsAt] = [0, Number.POSITIVE_INFINITY];
    if (!member.isTimed) {
      floor = Math.max(floor, member.firstSentAt);
      floorEndsAt = Math.min(floorEndsAt, member.copy?.firstAt ?? floorEndsAt);
    }
    return { member, rank: Math.max(floor, member.firstSentAt) };
  });

  let next = Number.POSITIVE_INFINITY;
  const lastFirst = ranked.sort((a, b) => a.rank - b.rank).reverse();
  return lastFirst
    .map(({ member }) => {
      next = Math.min(member.firstSentAt, next - 1);
      return { ...member, firstSentAt: next };
    })
    .reverse();
}

/** Whether the group must be copied once before a redrive, for `inOriginalOrder` to tell what comes back. */
export function needsCopy(members: readonly Member[]): boolean {
  return members.length > 1 && members.some(({ isTimed, copy }) => !isTimed && !copy);
}

function byArrival(a: Arrival, b: Arrival): number {
  return a.sentAt - b.sentAt || Math.sign(Number(BigInt(a.sequence) - BigInt(b.sequence)));
}
