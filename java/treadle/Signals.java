package treadle;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandleProxies;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/**
 * Catches the signals that would end the JVM.
 *
 * <p>A shutdown hook could choose the exit code only by halting the JVM, which would cut short the
 * hook with which "yarn jar" cleans up. So this class uses sun.misc.Signal. Every JDK has that
 * class, but javac hides it, so it is called through reflection.
 */
final class Signals {
  private Signals() {}

  /** Makes each signal run the action in a new thread, rather than shut the JVM down. */
  static void onTermination(Runnable action) {
    try {
      Class<?> signal = Class.forName("sun.misc.Signal");
      Class<?> handlerType = Class.forName("sun.misc.SignalHandler");
      MethodHandle run =
          MethodHandles.publicLookup()
              .findVirtual(Runnable.class, "run", MethodType.methodType(void.class))
              .bindTo(action);
      Object handler =
          MethodHandleProxies.asInterfaceInstance(
              handlerType, MethodHandles.dropArguments(run, 0, signal));
      for (String name : new String[] {"INT", "TERM", "HUP"}) {
        signal
            .getMethod("handle", signal, handlerType)
            .invoke(null, signal.getConstructor(String.class).newInstance(name), handler);
      }
    } catch (ReflectiveOperationException e) {
      System.err.println(
          "treadle: this JVM does not pass on signals (is -Xrs set?), so ending it"
              + " will not kill the job");
    }
  }
}
