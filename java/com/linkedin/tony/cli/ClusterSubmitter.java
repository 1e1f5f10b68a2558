package com.linkedin.tony.cli;

import treadle.Launcher;

/** TonY's entry point, so that a command written for TonY needs only a different jar. */
public final class ClusterSubmitter {
  private ClusterSubmitter() {}

  public static void main(String[] args) throws InterruptedException {
    Launcher.runAs(ClusterSubmitter.class, args);
  }
}
