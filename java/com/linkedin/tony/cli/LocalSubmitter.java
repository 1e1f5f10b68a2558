package com.linkedin.tony.cli;

import treadle.Launcher;

/** TonY's entry point for a job on this machine. */
public final class LocalSubmitter {
  private LocalSubmitter() {}

  public static void main(String[] args) throws InterruptedException {
    Launcher.runAs(LocalSubmitter.class, args);
  }
}
