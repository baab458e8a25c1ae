"""What every stage needs: errors, progress, array types, random streams, compiled loops and engines."""
