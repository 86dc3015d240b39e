let holders = 0;
let port: MessagePort | undefined;

type MessagePort = InstanceType<typeof MessageChannel>["port1"];

/**
 * Keeps the process alive until the task has settled. Timers and sockets never do, so a script stays for as long as a
 * user's call is pending and ends when none is, whatever runs in the background.
 */
export async function holdProcess<T>(task: () => Promise<T>): Promise<T> {
  // A port and not a timer, which a user's fake timers would take over.
  port ??= new MessageChannel().port1;
  if (holders++ === 0) port.ref();
  try {
    return await task();
  } finally {
    if (--holders === 0) port.unref();
  }
}

export const isProcessHeld = (): boolean => holders > 0;
