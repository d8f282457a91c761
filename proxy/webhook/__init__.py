"""The admission webhook that elects annotated pods."""
