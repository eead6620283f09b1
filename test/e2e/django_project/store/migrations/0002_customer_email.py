from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0001_initial")]
    operations = [migrations.AddField("customer", "email", models.EmailField(null=True))]
