package com.linkedin.tony;

import treadle.Launcher;

/** TonY's second entry point. Only its main method is here, and not TonY's Java API. */
public final class TonyClient {
  private TonyClient() {}

  public static void main(String[] args) throws InterruptedException {
    Launcher.runAs(TonyClient.class, args);
  }
}
