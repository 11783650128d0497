import type { Wire } from './types.js';

/** Turns a form such as `Entries.member.1.Id=a&Attributes.entry.1.key=k` into the shape that JSON would have. */
export function parseQuery(body: string): Wire {
  const root: Wire = Object.create(null);
  for (const [path, value] of new URLSearchParams(body)) {
    const names = path.split('.');
    const leaf = names.pop() as string;
    let node = root;
    for (const name of names) {
      if (typeof node[name] !== 'object') node[name] = Object.create(null);
      node = node[name];
    }
    node[leaf] = value;
  }
  return collapse(root) as Wire;
}

function collapse(node: Wire | string): unknown {
  if (typeof node !== 'object') return node;
  if (node.member) return Object.values<Wire>(node.member).map(collapse);
  const pairs: [string, Wire][] = node.entry
    ? Object.values<Wire>(node.entry).map((entry) => [entry.key ?? entry.Name, entry.value ?? entry.Value])
    : Object.entries(node);
  return Object.fromEntries(pairs.map(([name, value]) => [name, collapse(value)]));
}

export function toXml(value: unknown): string {
  if (Array.isArray(value)) return value.map((member) => toXml({ member })).join('');
  if (typeof value !== 'object' || value === null) {
    return String(value).replace(/[&<>\r]/g, (character) => `&#${character.charCodeAt(0)};`);
  }
  return Object.entries(value)
    .filter(([, child]) => child !== undefined)
    .map(([name, child]) => `<${name}>${name === 'Attributes' ? mapToXml(child) : toXml(child)}</${name}>`)
    .join('');
}

function mapToXml(map: Wire): string {
  return Object.entries(map)
    .map(([key, value]) => toXml({ entry: { key, value } }))
    .join('');
}
