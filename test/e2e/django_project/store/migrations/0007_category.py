from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0006_rename_order_note")]
    operations = [
        migrations.CreateModel(
            "Category", [("id", models.AutoField(primary_key=True)), ("name", models.CharField(max_length=40))]
        ),
        migrations.AddField("product", "category", models.ForeignKey("store.Category", models.SET_NULL, null=True)),
    ]
