// What query.js gives the scripts that are sent with it.
declare function shadowRoots(scope: Document | Element): ShadowRoot[];
declare function queryAll(selector: string): Element[];
