package com.linkedin.tony.cli;

import treadle.Launcher;

/** Not supported. It exists so that users get a reason, and not a ClassNotFoundException. */
public final class NotebookSubmitter {
  private NotebookSubmitter() {}

  public static void main(String[] args) throws InterruptedException {
    Launcher.runAs(NotebookSubmitter.class, args);
  }
}
