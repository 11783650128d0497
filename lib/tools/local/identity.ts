import { hash } from 'node:crypto';

export const ACCOUNT = '000000000000';
export const REGION = 'us-east-1';

export function arnOf(service: string, resource: string): string {
  return `arn:aws:${service}:${REGION}:${ACCOUNT}:${resource}`;
}

/** Looks random, so that nothing relies on its order, but is the same in every run. */
export function uuidOf(serial: number): string {
  return hash('md5', String(serial)).replace(/^(.{8})(.{4}).(.{3}).(.{3})/, '$1-$2-4$3-8$4-');
}
